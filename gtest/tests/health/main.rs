//! `ucx_info --doctor` in sandboxes, and the soak test.

mod doctor;

fn main() {
    gtest::run(doctor::trials())
}
