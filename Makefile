PREFIX ?= /usr/local
CARGO ?= cargo
# `dev` builds quickly, without link-time optimisation.
CARGO_PROFILE ?= release
CARGO_TARGET_DIR ?= target

BUILD_DIR := $(CARGO_TARGET_DIR)/$(patsubst dev,debug,$(CARGO_PROFILE))
SHIPPED := $(wildcard capi/Cargo.toml transports/*/Cargo.toml tools/Cargo.toml)
PACKAGES := $(foreach manifest,$(SHIPPED),-p $(shell sed -n '/^name *=/{s/.*"\(.*\)"/\1/p;q}' $(manifest)))
INCLUDE_DIR := $(CARGO_TARGET_DIR)/include

.PHONY: build headers install

build:
	$(CARGO) build --profile $(CARGO_PROFILE) --target-dir "$(CARGO_TARGET_DIR)" $(PACKAGES)

headers:
	rm -rf "$(INCLUDE_DIR)"
	$(CARGO) run --quiet --target-dir "$(CARGO_TARGET_DIR)" -p rucx-headers -- capi "$(INCLUDE_DIR)"

install: build headers
	capi/package/install.sh "$(BUILD_DIR)" "$(INCLUDE_DIR)" "$(DESTDIR)$(PREFIX)"

-include gtest/targets.mk
