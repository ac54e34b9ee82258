# The tests and the benchmark that need a real GPU. docs/gpu.md describes them.

GPU_KIT ?= $(CARGO_TARGET_DIR)/gpu-kit
# The UCX that the benchmark compares with. The kit does without if it is missing.
GPU_BASELINE ?= $(or $(RUCX_PEERS),$(HOME)/.cache/rucx/peers)/openmpi5/lib
GPU_CC = $(CC) -std=gnu11 -O2 -Wall -Wextra -Werror -pthread -isystem "$(STAGE)/include"
GPU_LIBS = -L"$(STAGE)/lib" -lucp -lucs -ldl -lm

.PHONY: gpu-kit test-gpu bench-gpu

# A folder that runs on a machine with nothing but a GPU and its driver.
gpu-kit: stage
	install -D gtest/gpu/run "$(GPU_KIT)/run"
	$(GPU_CC) -Igtest/c/support gtest/gpu/tests/*.c gtest/c/support/*.c -o "$(GPU_KIT)/gpu_tests" $(GPU_LIBS)
	$(GPU_CC) gtest/bench/c/*.c -o "$(GPU_KIT)/bench" $(GPU_LIBS)
	cd "$(STAGE)" && for file in bin/ucx_* lib/*.so.0 lib/ucx/*.so; do \
	    install -D -s "$$file" "$(abspath $(GPU_KIT))/rucx/$$file" || exit; done
	[ -d "$(GPU_BASELINE)" ] || exit 0; cd "$(GPU_BASELINE)" && \
	for file in libuc[ptsm].so.0 ucx/libuc[tm]_cuda.so.0 ucx/libuct_cma.so.0; do \
	    install -D -s "$$file" "$(abspath $(GPU_KIT))/ucx/$$file" || exit; done

test-gpu: gpu-kit
	"$(GPU_KIT)/run" test $(TESTS)

bench-gpu: gpu-kit
	"$(GPU_KIT)/run" bench $(BENCH)
