// Decides whether one call of an operator can be replayed, and what its recipe promises of each
// block. The answer depends on nothing that differs between recording and running.
#ifndef EBBTIDE_TORCH_RECIPE_OFFER_H
#define EBBTIDE_TORCH_RECIPE_OFFER_H

#include "mapped_files.h"
#include "operator_arguments.h"

#include <ATen/Context.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <algorithm>

namespace ebbtide {

// Where an operator does its work, if that is one place.
inline c10::Device device_of_call(const Operator &op, Values arguments, const Operands &operands) {
    if (op.device != Operator::NONE && arguments[op.device].isDevice()) {
        const c10::Device device = arguments[op.device].toDevice();
        if (!device.is_cuda() || device.has_index())
            return device.is_cpu() ? c10::kCPU : device;
        return c10::impl::getDeviceGuardImpl(c10::kCUDA)->getDevice();
    }
    return operands.gpus.empty() ? c10::kCPU : c10::Device(c10::kCUDA, operands.gpus[0]);
}

// A recipe keeps such a tensor's value, and not its address.
inline bool is_passed_by_value(const c10::TensorImpl &tensor, c10::Device device) {
    return tensor.is_wrapped_number() || (device.is_cuda() && tensor.is_cpu() && !tensor.dim());
}

inline bool covers_storage(const c10::TensorImpl &tensor) {
    return tensor.is_non_overlapping_and_dense() && !tensor.storage_offset() &&
           tensor.numel() * tensor.itemsize() == tensor.unsafe_storage().nbytes();
}

// One for each thread.
class RecipeOffer {
    c10::Device where = c10::kCPU;
    c10::DeleterFnPtr own_deleter = nullptr;
    c10::SmallVector<const void *, 16> named;

    // Whether its storage is the whole of a block of the library's, or is empty. That
    // rules out NumPy's memory, pinned and shared memory, and lazy copies.
    bool is_own_block(const c10::TensorImpl &tensor) const {
        if (!tensor.unsafe_storage() || tensor.device() != where ||
            tensor.has_symbolic_sizes_strides())
            return false;
        const c10::DataPtr &data = data_of(tensor.unsafe_storage());
        return data.get() ? data.get_deleter() == own_deleter || is_copy_of_mapping(data)
                          : !tensor.numel();
    }

    bool can_keep(const Operator &op, const c10::IValue &value, bool in_list = false) const {
        if (value.isTensor()) {
            const c10::TensorImpl &tensor = *value.toTensor().unsafeGetTensorImpl();
            if (!value.toTensor().defined())
                return true;
            if (op.is_index && in_list && tensor.itemsize() == 1) // a mask, whose count is awaited
                return false;
            if (is_passed_by_value(tensor, where))
                return where.is_cpu() || !(op.is_copy || op.is_index);
            return is_own_block(tensor);
        }
        if (value.isList()) {
            const auto items = value.toListRef();
            return std::all_of(items.begin(), items.end(),
                               [&](const c10::IValue &item) { return can_keep(op, item, true); });
        }
        return value.isInt() || value.isNone() || value.isBool() || value.isDouble() ||
               value.isDevice() || value.isString() || value.isComplexDouble() ||
               (value.isGenerator() && !in_list);
    }

    // cuDNN's benchmark chooses an algorithm for each thread, and a replay may be on another. Some
    // algorithms for a transposed convolution add in any order.
    static bool is_repeatable_on_gpu(const Operator &op, Values arguments) {
        if (!op.is_convolution)
            return true;
        const at::Context &all = at::globalContext();
        return !all.benchmarkCuDNN() && (!arguments[op.transposed].toBool() ||
                                         all.deterministicCuDNN() || all.deterministicAlgorithms());
    }

    static const void *block_of(const c10::IValue &value) {
        const bool defined = value.isTensor() && value.toTensor().defined();
        return defined ? data_of(value.toTensor().storage()).get() : nullptr;
    }

    // Returns false, having changed nothing, unless the block is named exactly once.
    static bool change_mode(c10::SmallVectorImpl<ebb_access> &accesses, const void *block,
                            ebb_mode mode) {
        const auto same = [&](const ebb_access &access) { return access.address == block; };
        if (std::count_if(accesses.begin(), accesses.end(), same) != 1)
            return false;
        std::find_if(accesses.begin(), accesses.end(), same)->mode = mode;
        return true;
    }

    bool set_modes(const Operator &op, Values arguments, Operands &operands) const {
        auto &accesses = where.is_cpu() ? operands.on_host : operands.on_gpus;
        if (op.written) {
            const c10::TensorImpl &target = *arguments[0].toTensor().unsafeGetTensorImpl();
            if (!target.numel() || is_passed_by_value(target, where))
                return false;
            if (op.overwrites && covers_storage(target))
                change_mode(accesses, block_of(arguments[0]), EBB_WRITE);
        }
        const uint64_t statistics = op.statistics ? op.updated_statistics(arguments) : 0;
        for (size_t i = 0; statistics >> i; i++) {
            if (!(statistics >> i & 1) || !block_of(arguments[i]) ||
                change_mode(accesses, block_of(arguments[i]), EBB_SIDE_EFFECT))
                continue;
            operands.set_modes(EBB_READ_WRITE);
            return false;
        }
        return true;
    }

    bool add_result(const c10::IValue &value, c10::SmallVectorImpl<ebb_access> &results) const {
        const void *block = block_of(value);
        if (!block)
            return !value.isList();
        const c10::TensorImpl &tensor = *value.toTensor().unsafeGetTensorImpl();
        if (where.is_cuda() && tensor.is_cpu()) // such as attention's random seed
            return true;
        const auto same = [&](const ebb_access &result) { return result.address == block; };
        if (std::find(named.begin(), named.end(), block) != named.end() ||
            std::any_of(results.begin(), results.end(), same))
            return false;
        results.push_back({block, EBB_WRITE});
        return is_own_block(tensor) && covers_storage(tensor);
    }

  public:
    c10::Device device() const {
        return where;
    }

    // The call's tensors must be plain. If this returns true, the operands are as the recipe needs.
    bool prepare(const Operator &op, Values arguments, Operands &operands) {
        where = device_of_call(op, arguments, operands);
        const bool allowed = where.is_cpu() ? op.is_replayable_on_cpu
                                            : where.is_cuda() && op.is_replayable_on_gpu &&
                                                  is_repeatable_on_gpu(op, arguments);
        const bool pins = op.pin_memory != Operator::NONE && arguments[op.pin_memory].isBool() &&
                          arguments[op.pin_memory].toBool();
        if (!allowed || pins)
            return false;
        own_deleter = c10::GetAllocator(where.type())->raw_deleter();
        const auto kept = [&](const c10::IValue &value) { return can_keep(op, value); };
        if (!std::all_of(arguments.begin(), arguments.end(), kept) ||
            !set_modes(op, arguments, operands))
            return false;
        if (where.is_cuda())
            operands.on_host.clear();
        named.clear();
        for (const ebb_access &access : where.is_cpu() ? operands.on_host : operands.on_gpus)
            named.push_back(access.address);
        return true;
    }

    // Lists the blocks that the call has allocated and returned. Returns false if a replay would
    // not give all their bytes.
    bool find_results(const Operator &op, Values values,
                      c10::SmallVectorImpl<ebb_access> &results) const {
        const auto added = [&](const c10::IValue &value) { return add_result(value, results); };
        return op.written || std::all_of(values.begin(), values.end(), added);
    }
};

} // namespace ebbtide

#endif
