# For finding bugs: assertions, more checks of parameters, a log of each call, and timings.
CARGO_PROFILE ?= devel
