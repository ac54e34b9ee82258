# docs/installing.md describes these targets and variables.

PREFIX ?= /opt/rucx
CARGO ?= cargo
CARGO_TARGET_DIR ?= target
# Only the command line sets these two: other programs put such names in the environment.
PROFILE = release
WITHOUT =

PROFILES := $(basename $(notdir $(wildcard configure-profiles/*.mk)))
ifeq ($(filter $(PROFILE),$(PROFILES)),)
$(error there is no PROFILE "$(PROFILE)"; choose from: $(PROFILES))
endif
FEATURES :=
PROFILE_RUSTFLAGS :=
# It gives CARGO_PROFILE a default. `dev` builds quickly, without link-time optimisation.
include configure-profiles/$(PROFILE).mk

PLUGINS := $(filter-out self,$(patsubst transports/%/Cargo.toml,%,$(wildcard transports/*/Cargo.toml)))
OPTIONAL_PLUGINS := $(filter-out shm cma tcp,$(PLUGINS))
ifneq ($(filter-out $(OPTIONAL_PLUGINS),$(WITHOUT)),)
$(error cannot build WITHOUT "$(WITHOUT)"; choose from: $(OPTIONAL_PLUGINS))
endif
PLUGINS := $(filter-out $(WITHOUT),$(PLUGINS))

BUILD_DIR := $(CARGO_TARGET_DIR)/$(if $(filter dev,$(CARGO_PROFILE)),debug,$(CARGO_PROFILE))
INCLUDE_DIR := $(CARGO_TARGET_DIR)/include
PACKAGE_DIR := $(CARGO_TARGET_DIR)/packages
SHIPPED := capi tools $(PLUGINS:%=transports/%)
CRATES := $(foreach folder,$(SHIPPED),-p $(shell sed -n '/^name *=/{s/.*"\(.*\)"/\1/p;q}' $(folder)/Cargo.toml))
# The default sets no variable, so that it shares its work with a plain `cargo build`.
CARGO_BUILD = $(strip $(if $(filter-out release,$(PROFILE)),RUCX_BUILD_PROFILE=$(PROFILE)) \
    $(if $(PROFILE_RUSTFLAGS),RUSTFLAGS="$(PROFILE_RUSTFLAGS) $$RUSTFLAGS") \
    $(CARGO) build --profile $(CARGO_PROFILE)) --target-dir "$(CARGO_TARGET_DIR)"

.PHONY: build headers install package check-aarch64

build:
	@for plugin in $(WITHOUT); do echo "rucx: the transport plugin $$plugin is left out, as WITHOUT asks"; done
	$(CARGO_BUILD) $(CRATES) $(FEATURES:%=--features %)

headers:
	rm -rf "$(INCLUDE_DIR)"
	$(CARGO) run --quiet --target-dir "$(CARGO_TARGET_DIR)" -p rucx-headers -- capi "$(INCLUDE_DIR)"

install: build headers
	capi/package/install.sh "$(BUILD_DIR)" "$(INCLUDE_DIR)" "$(DESTDIR)$(PREFIX)" $(PLUGINS)
	CARGO="$(CARGO)" capi/package/notices.sh $(CRATES) >"$(DESTDIR)$(PREFIX)/share/doc/rucx/NOTICES"

package:
	rm -rf "$(PACKAGE_DIR)/tree"
	$(MAKE) install PREFIX="$(PACKAGE_DIR)/tree" DESTDIR=
	capi/package/package.sh "$(PACKAGE_DIR)/tree" "$(PACKAGE_DIR)"

# Needs Rust's library for that target, and aarch64-linux-gnu-gcc.
check-aarch64:
	$(CARGO) check --target aarch64-unknown-linux-gnu --target-dir "$(CARGO_TARGET_DIR)" \
	    --workspace --all-targets

-include gtest/targets.mk
