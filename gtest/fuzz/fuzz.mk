# Needs `cargo install cargo-fuzz`. Without nightly Rust there is no sanitizer, only the checks in src/.

FUZZ_TARGETS ?= $(basename $(notdir $(wildcard gtest/fuzz/targets/*.rs)))
FUZZ_SECONDS ?= 600
FUZZ_DIR := $(abspath $(CARGO_TARGET_DIR))/fuzz
FUZZ_OPTIONS := --fuzz-dir gtest/fuzz/targets --target-dir "$(FUZZ_DIR)" --sanitizer none

.PHONY: fuzz fuzz-build $(FUZZ_TARGETS:%=fuzz-%)

fuzz: $(FUZZ_TARGETS:%=fuzz-%)

fuzz-build:
	$(CARGO) fuzz build $(FUZZ_OPTIONS)

$(FUZZ_TARGETS:%=fuzz-%): fuzz-%: fuzz-build
	mkdir -p "$(FUZZ_DIR)/corpus/$*"
	gtest/private-host "$(FUZZ_DIR)"/*-linux-*/release/$* "$(FUZZ_DIR)/corpus/$*" \
	    -max_total_time=$(FUZZ_SECONDS) -timeout=60 -artifact_prefix="$(FUZZ_DIR)/$*-"
