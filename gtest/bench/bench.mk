# The benchmarks. `make bench BENCH='--rounds 1 shm tag_lat'` takes a quick look at a few rows.

BENCH ?=
BENCH_SOURCES := $(wildcard gtest/bench/c/*.c)
BENCH_PROGRAM := $(CARGO_TARGET_DIR)/bench

.PHONY: bench-program run bench

# A RUNPATH, unlike an RPATH, lets LD_LIBRARY_PATH choose another library.
bench-program: $(if $(filter $(STAGE),$(RUCX_TEST_PREFIX)),stage)
	$(CC) -std=gnu11 -O3 -g -Wall -Wextra -Werror -isystem "$(RUCX_TEST_PREFIX)/include" \
	    $(BENCH_SOURCES) -o "$(BENCH_PROGRAM)" -L"$(RUCX_TEST_PREFIX)/lib" -lucp -lucs -ldl -pthread \
	    -Wl,--enable-new-dtags,-rpath,"$(abspath $(RUCX_TEST_PREFIX))/lib"

# Where namespaces are allowed, they keep the TCP transport off the real network.
run: bench-program
	@host=gtest/private-host; $$host true 2>/dev/null || host=; \
	$$host env LD_LIBRARY_PATH="$(RUCX_TEST_PREFIX)/lib" "$(BENCH_PROGRAM)" sweep

bench: peers bench-program
	$(CARGO_BUILD) -p rucx-bench-rust
	RUCX_TEST_PREFIX="$(RUCX_TEST_PREFIX)" $(CARGO) run --quiet -p rucx-bench -- \
	    --program "$(BENCH_PROGRAM)" --rust-program "$(BUILD_DIR)/bench-rust" $(BENCH)

.PHONY: bench-mlx5

bench-mlx5: stage
	$(CARGO) run --quiet -p rucx-gtest --bin mlx5_instructions
