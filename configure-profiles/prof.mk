# For measuring: as release, with UCX_PROFILE_MODE, and frame pointers for perf.
CARGO_PROFILE ?= prof
FEATURES += rucx-capi/prof
PROFILE_RUSTFLAGS += -C force-frame-pointers=yes
