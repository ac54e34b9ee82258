# As release, for the CPU that builds it. On an older one it may die of an illegal instruction.
CARGO_PROFILE ?= opt
PROFILE_RUSTFLAGS += -C target-cpu=native
