// The state of a thread that is replaying an operator, which the adapter's observer and allocators
// consult, and which some of torch's functions are redirected to.
#ifndef EBBTIDE_TORCH_REPLAY_SCOPE_H
#define EBBTIDE_TORCH_REPLAY_SCOPE_H

#include "ebbtide/ebbtide.h"

#include <c10/core/Device.h>
#include <c10/util/SmallVector.h>

namespace at {
struct Generator;
}

namespace ebbtide {

struct ReplayScope {
    struct Block {
        void *address;
        size_t size_bytes;
    };

    c10::Device device;
    const at::Generator *generator; // in place of the device's default one, if it is set
    bool disables_tf32;             // as at::NoTF32Guard did for the operator

    // The GPU blocks that the replay has allocated and not freed. torch's statistics do not count
    // them, unless they outlive it, as a library's workspace does.
    c10::SmallVector<Block, 8> gpu_blocks;
    void (*count_gpu_block)(c10::DeviceIndex device, const Block &block) = nullptr;

    // The thread is replaying for as long as this exists.
    ReplayScope(c10::Device device, const at::Generator *generator, bool disables_tf32);
    ReplayScope(const ReplayScope &) = delete;
    ~ReplayScope();

  private:
    ReplayScope *const outer;
};

// Redirects torch's functions, the first time. Returns false if that could not be done.
bool prepare_for_replays(c10::Device device);

// Null unless this thread is replaying.
EBB_API ReplayScope *current_replay();

} // namespace ebbtide

#endif
