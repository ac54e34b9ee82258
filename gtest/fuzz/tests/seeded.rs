//! The fuzzers' checks on a few seeded inputs, for those that touch nothing outside the process.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_bytes_upset_a_parser(input in prop::collection::vec(prop_oneof![0..40u8, any::<u8>()], 0..300)) {
        rucx_fuzz::engine_frames(&input);
        rucx_fuzz::transport_frames(&input);
        rucx_fuzz::settings(&input);
    }
}
