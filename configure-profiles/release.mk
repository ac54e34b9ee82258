# For production: optimised, for any CPU of the architecture.
CARGO_PROFILE ?= release
