# docs/gpu-check.md says how to use these.

.PHONY: gpu-bundle gpu-check gpu-programs

GPU_BUNDLE ?= build/gpu-bundle
GPU_PROBES := $(BUILD)/bench/gpu/probes

ifneq ($(CUDA_INCLUDE),)
TESTING += $(GPU_PROBES)
$(GPU_PROBES): $(call objects,bench/gpu/probes)
	@mkdir -p $(@D)
	$(LINK) $^ -o $@ -ldl
endif

gpu-programs: all $(GPU_PROBES) $(BUILD)/tests/programs/conformance/conformance $(BUILD)/tests/doubles/libcuda.so.1

gpu-bundle: need-build ## Gather what gpu-check needs on a machine without a network
	@bench/gpu/bundle $(GPU_BUNDLE) $(CUDA_INCLUDE)

# The script builds, so that a failure to build is a row like any other.
gpu-check: ## Check ebbtide on a real GPU, in 8 minutes; PART=name or all takes longer
	@$(firstword $(wildcard $(VENV)/python) $(PYTHON)) -m bench.gpu --bundle $(GPU_BUNDLE) \
	    $(GPU_FLAGS) $(PART)
