// Reports one PyTorch operator to ebbtide as an op on the GPUs, with the blocks that it and its
// nested operators use.
#ifndef EBBTIDE_TORCH_CUDA_OP_H
#define EBBTIDE_TORCH_CUDA_OP_H

#include "ebbtide/cuda.h"
#include "operator_arguments.h"

#include <algorithm>
#include <array>

namespace ebbtide {

// One for each thread.
class CudaOp {
    // A cache of the blocks that the op has declared. Nested operators mostly use the same ones,
    // and declaring a block takes the library's lock.
    struct Entry {
        const void *block;
        const void *stream;
        uint64_t op;
        ebb_mode mode;
    };

    std::array<Entry, 64> entries{};
    uint64_t number = 1;
    c10::SmallVector<const void *, 16> allocated;
    bool open = false;

    Entry &entry_of(const void *block) {
        return entries[reinterpret_cast<uintptr_t>(block) * UINT64_C(0x9e3779b97f4a7c15) >> 58];
    }

    // Returns whether it was known already, and known to be written if it is.
    bool remember(const ebb_access &access, const void *stream) {
        Entry &entry = entry_of(access.address);
        const bool known = entry.block == access.address && entry.stream == stream &&
                           entry.op == number && !(access.mode & ~entry.mode);
        if (!known)
            entry = {access.address, stream, number, access.mode};
        return known;
    }

    // Each GPU's blocks are declared separately, with that GPU's stream.
    void declare_by_gpu(const Operands &operands, bool even_if_known) {
        c10::SmallVector<c10::DeviceIndex, 4> done;
        c10::SmallVector<ebb_access, 16> undeclared;
        for (const c10::DeviceIndex gpu : operands.gpus) {
            if (std::find(done.begin(), done.end(), gpu) != done.end())
                continue;
            done.push_back(gpu);
            void *stream = current_stream(gpu);
            undeclared.clear();
            for (size_t i = 0; i < operands.on_gpus.size(); i++) {
                const ebb_access &access = operands.on_gpus[i];
                if (operands.gpus[i] == gpu && (!remember(access, stream) || even_if_known))
                    undeclared.push_back(access);
            }
            if (undeclared.empty())
                continue;
            const ebb_cuda_op part{nullptr, nullptr, stream, undeclared.data(), undeclared.size()};
            ebb_cuda_op_begin(&part);
            ebb_cuda_op_end();
        }
    }

  public:
    static inline void *(*current_stream)(int device) = nullptr;

    bool is_open() const {
        return open;
    }

    void begin(const char *name, const char *site, const Operands &operands, bool has_nested) {
        const auto &gpus = operands.gpus;
        const bool one_gpu = std::equal(gpus.begin() + !gpus.empty(), gpus.end(), gpus.begin());
        ebb_cuda_op op{name, site, nullptr, operands.on_gpus.data(), one_gpu ? gpus.size() : 0};
        op.stream = op.count ? current_stream(gpus[0]) : nullptr;
        open = true;
        number++;
        allocated.clear();
        ebb_cuda_op_begin(&op);
        if (!one_gpu)
            declare_by_gpu(operands, true);
        for (size_t i = 0; has_nested && i < op.count; i++)
            remember(op.accesses[i], op.stream);
    }

    void add(const Operands &operands) {
        declare_by_gpu(operands, false);
    }

    void note_alloc(const void *block) {
        entry_of(block) = {};
        if (open)
            allocated.push_back(block);
    }

    // Declares the results that the op allocated. Other results are views of its inputs.
    void add_results(Values results, ebb_mode mode) {
        if (allocated.empty() || results.empty())
            return;
        Operands all, created;
        for (const c10::IValue &result : results)
            all.add(result, mode);
        if (allocated.size() > 1)
            std::sort(allocated.begin(), allocated.end());
        for (size_t i = 0; i < all.gpus.size(); i++) {
            if (!std::binary_search(allocated.begin(), allocated.end(), all.on_gpus[i].address))
                continue;
            created.on_gpus.push_back(all.on_gpus[i]);
            created.gpus.push_back(all.gpus[i]);
        }
        declare_by_gpu(created, true);
    }

    void end() {
        open = false;
        ebb_cuda_op_end();
    }
};

} // namespace ebbtide

#endif
