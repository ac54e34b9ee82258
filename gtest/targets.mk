# The test targets. docs/testing.md describes them.

STAGE := $(abspath $(CARGO_TARGET_DIR))/stage
# Naming another tree, such as UCX's, tests that one and builds none.
RUCX_TEST_PREFIX ?= $(STAGE)
# For the tests in gtest: a part of their names, or options of the test runner.
TESTS ?=
# With these, CI builds the unit tests and the loom models while gtest runs.
UNIT_TARGET_DIR ?= $(CARGO_TARGET_DIR)
UNIT_OPTIONS ?= --no-fail-fast

.PHONY: stage peers test test-full unit-test loom-test gtest test-rdma test-device settings-page

stage:
	$(MAKE) install PREFIX="$(STAGE)" DESTDIR=

peers:
	gtest/get-peers $(PEER_OPTIONS)

test: gtest unit-test loom-test

test-full: PEER_OPTIONS := --full
test-full: override TESTS += --include-ignored
test-full: test

unit-test:
	$(CARGO) test --target-dir "$(UNIT_TARGET_DIR)" --workspace --exclude rucx-gtest $(UNIT_OPTIONS)

# The flag changes every crate, so these builds have a folder of their own.
loom-test:
	RUSTFLAGS='--cfg loom' $(CARGO) test --target-dir "$(CARGO_TARGET_DIR)/loom" -p rucx-shm --lib \
		$(UNIT_OPTIONS)

gtest: peers $(if $(filter $(STAGE),$(RUCX_TEST_PREFIX)),stage)
	RUCX_TEST_PREFIX="$(RUCX_TEST_PREFIX)" $(CARGO) test -p rucx-gtest --no-fail-fast -- $(TESTS)

# Every test that runs in the guest with Soft-RoCE devices. A missing guest fails them.
test-rdma: peers $(if $(filter $(STAGE),$(RUCX_TEST_PREFIX)),stage)
	CI=true RUCX_TEST_PREFIX="$(RUCX_TEST_PREFIX)" $(CARGO) test -p rucx-gtest --no-fail-fast \
		--test conformance --test c_programs --test clients -- --include-ignored $(or $(TESTS),guest::)

# The conformance suite on a real adapter, such as DEVICE=mlx5_0:1.
test-device: stage
	RUCX_TEST_DEVICE="$(or $(DEVICE),$(error name a DEVICE, as ucx_info -d lists it))" \
		$(CARGO) test -p rucx-gtest --test conformance -- $(TESTS)

# Rewrites the generated part of docs/settings.md from the declarations.
settings-page: stage
	RUCX_REWRITE=1 $(CARGO) test -p rucx-gtest --test tools -- tools::settings::reference_page

-include gtest/bench/bench.mk gtest/fuzz/fuzz.mk
-include gtest/gpu/gpu.mk
