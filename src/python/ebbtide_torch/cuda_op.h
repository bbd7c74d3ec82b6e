// An operator as an op on the GPUs, with the blocks that it and its nested operators name.
#ifndef EBBTIDE_TORCH_CUDA_OP_H
#define EBBTIDE_TORCH_CUDA_OP_H

#include "ebbtide/cuda.h"
#include "operator_arguments.h"

#include <algorithm>
#include <array>

namespace ebbtide {

// One for each thread.
class DeviceOp {
    // Some of the blocks that the op has met. Nested operators mostly name the same ones again, and
    // telling the library takes its lock.
    struct Entry {
        const void *block;
        const void *stream;
        uint64_t op;
    };

    std::array<Entry, 64> entries{};
    uint64_t number = 1;
    c10::SmallVector<const void *, 16> born;
    bool open = false;

    Entry &entry_of(const void *block) {
        return entries[reinterpret_cast<uintptr_t>(block) * UINT64_C(0x9e3779b97f4a7c15) >> 58];
    }

    // Returns whether it was known already.
    bool remember(const void *block, const void *stream) {
        Entry &entry = entry_of(block);
        const bool known = entry.block == block && entry.stream == stream && entry.op == number;
        entry = {block, stream, number};
        return known;
    }

    // Each GPU's blocks are named apart, with its own stream.
    void name_by_gpu(const Operands &operands, bool even_if_known) {
        c10::SmallVector<c10::DeviceIndex, 4> done;
        c10::SmallVector<ebb_access, 16> fresh;
        for (const c10::DeviceIndex gpu : operands.gpus) {
            if (std::find(done.begin(), done.end(), gpu) != done.end())
                continue;
            done.push_back(gpu);
            void *stream = current_stream(gpu);
            fresh.clear();
            for (size_t i = 0; i < operands.on_gpus.size(); i++) {
                const ebb_access &access = operands.on_gpus[i];
                if (operands.gpus[i] == gpu && (!remember(access.address, stream) || even_if_known))
                    fresh.push_back(access);
            }
            if (fresh.empty())
                continue;
            const ebb_cuda_op part{nullptr, nullptr, stream, fresh.data(), fresh.size()};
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
        born.clear();
        ebb_cuda_op_begin(&op);
        if (!one_gpu)
            name_by_gpu(operands, true);
        for (size_t i = 0; has_nested && i < op.count; i++)
            remember(op.accesses[i].address, op.stream);
    }

    void add(const Operands &operands) {
        name_by_gpu(operands, false);
    }

    void note_birth(const void *block) {
        entry_of(block) = {};
        if (open)
            born.push_back(block);
    }

    // The results that the op has made are written. Others are views of what it has named.
    void add_results(const std::vector<c10::IValue> &results) {
        if (born.empty() || results.empty())
            return;
        Operands all, made;
        for (const c10::IValue &result : results)
            all.add(result, EBB_WRITE);
        if (born.size() > 1)
            std::sort(born.begin(), born.end());
        for (size_t i = 0; i < all.gpus.size(); i++) {
            if (!std::binary_search(born.begin(), born.end(), all.on_gpus[i].address))
                continue;
            made.on_gpus.push_back(all.on_gpus[i]);
            made.gpus.push_back(all.gpus[i]);
        }
        name_by_gpu(made, true);
    }

    void end() {
        open = false;
        ebb_cuda_op_end();
    }
};

} // namespace ebbtide

#endif
