// A replay must not touch the default random generators: other threads may be drawing from them,
// and the program may hold their locks while it waits for the replay. Some operators take no
// generator, so torch's functions that return the default ones are redirected. The same is done for
// at::NoTF32Guard, which a thread cannot leave once it is inside.
#include "replay_scope.h"

#include <ATen/core/Generator.h>

#include <dlfcn.h>

#include <utility>

extern "C" EBB_API int ebb_redirect_function(void *function, void *wrapper);

namespace ebbtide {
namespace {

thread_local ReplayScope *replay = nullptr;

const at::Generator &(*real_cpu_generator)();
const at::Generator &(*real_gpu_generator)(c10::DeviceIndex);
bool (*real_disables_tf32)();

const at::Generator &cpu_generator() {
    const bool own = replay && replay->generator && replay->device.is_cpu();
    return own ? *replay->generator : real_cpu_generator();
}

const at::Generator &gpu_generator(c10::DeviceIndex device) {
    const bool own = replay && replay->generator && replay->device.is_cuda();
    return own ? *replay->generator : real_gpu_generator(device);
}

bool disables_tf32() {
    return replay ? replay->disables_tf32 : real_disables_tf32();
}

template <typename Function>
bool redirect(const char *library, const char *symbol, Function *&real, Function *wrapper) {
    void *loaded = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    void *found = loaded ? dlsym(loaded, symbol) : nullptr;
    real = reinterpret_cast<Function *>(found);
    return found && ebb_redirect_function(found, reinterpret_cast<void *>(wrapper));
}

bool redirect_for_cpu() {
    return redirect("libtorch_cpu.so", "_ZN2at6detail22getDefaultCPUGeneratorEv",
                    real_cpu_generator, cpu_generator);
}

bool redirect_for_gpus() {
    const auto tf32 = [](const char *symbol) {
        return redirect("libtorch_cpu.so", symbol, real_disables_tf32, disables_tf32);
    };
    return redirect("libtorch_cuda.so", "_ZN2at4cuda6detail23getDefaultCUDAGeneratorEa",
                    real_gpu_generator, gpu_generator) &&
           (tf32("_ZN2at11NoTF32Guard37should_disable_fp32_reduced_precisionEv") || // newer
            tf32("_ZN2at11NoTF32Guard19should_disable_tf32Ev"));
}

} // namespace

bool prepare_for_replays(c10::Device device) {
    if (device.is_cpu()) {
        static const bool on_cpu = redirect_for_cpu();
        return on_cpu;
    }
    static const bool on_gpus = redirect_for_gpus();
    return on_gpus;
}

ReplayScope *current_replay() {
    return replay;
}

ReplayScope::ReplayScope(c10::Device device, const at::Generator *generator, bool disables_tf32)
    : device(device), generator(generator), disables_tf32(disables_tf32),
      outer(std::exchange(replay, this)) {}

ReplayScope::~ReplayScope() {
    replay = outer;
    for (const Block &block : gpu_blocks)
        count_gpu_block(device.index(), block);
}

} // namespace ebbtide
