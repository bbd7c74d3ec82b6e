// What the adapter knows about a PyTorch operator before it looks at a call's arguments.
#ifndef EBBTIDE_TORCH_OPERATOR_TRAITS_H
#define EBBTIDE_TORCH_OPERATOR_TRAITS_H

#include <ATen/record_function.h>
#include <c10/core/DispatchKeySet.h>

#include <memory>

namespace c10 {
class OperatorHandle;
}

namespace ebbtide {

using Values = c10::ArrayRef<const c10::IValue>;

inline Values outputs_of(const at::RecordFunction &record) {
    const c10::IValue *first = record.outputs().data();
    return Values(first, record.outputs().size()); // braces would make a list of two values
}

// With no other keys than these, an aten operator runs ATen's code on its own arguments.
constexpr c10::DispatchKeySet PLAIN_KEYS{
    c10::DispatchKey::CPU,           c10::DispatchKey::CUDA,
    c10::DispatchKey::AutogradCPU,   c10::DispatchKey::AutogradCUDA,
    c10::DispatchKey::AutocastCPU,   c10::DispatchKey::AutocastCUDA,
    c10::DispatchKey::BackendSelect, c10::DispatchKey::ADInplaceOrView};
constexpr c10::DispatchKeySet AUTOCAST_KEYS{c10::DispatchKey::AutocastCPU,
                                            c10::DispatchKey::AutocastCUDA};

struct Operator {
    static constexpr size_t NONE = SIZE_MAX;

    size_t argument_count = 0, result_count = 0;
    // A bit for each of the first 64 arguments. The statistics are written only in training.
    uint64_t written = 0, statistics = 0;
    // The positions of the arguments with these names.
    size_t training = NONE, device = NONE, pin_memory = NONE, transposed = NONE;

    bool is_aten = false, is_view = false;
    bool is_collective = false; // it goes on after it returns, on a stream or a thread of its own
    bool is_c10d = false;       // and returns the work that tells when that has ended
    bool returns_tensors = false;
    bool keeps_tensors = false; // between calls, which only the operators nested in it name
    bool may_draw = false;      // random numbers

    // It only calls other operators: always, or if its tensors are the CPU's.
    bool is_composite = false, is_composite_on_cpu = false;
    uint64_t autocast_keys = 0; // under which it casts its arguments and calls itself again

    // At its first call, Python had replaced its kernel, so a replay would need the GIL.
    bool is_python_on_cpu = false, is_python_on_gpu = false;
    bool is_replayable_on_cpu = false, is_replayable_on_gpu = false;
    bool overwrites = false; // its first argument, without reading it
    bool is_copy = false, is_convolution = false, is_index = false;
    std::shared_ptr<const c10::OperatorHandle> handle; // if it is ATen's

    // The record must have a schema. The answer lasts as long as the process.
    static const Operator &of(const at::RecordFunction &record);

    // These three are for ATen's operators. A call replaces the arguments with the results.
    void call(std::vector<c10::IValue> &stack) const;
    const char *name() const;
    bool has_python_kernel(c10::DeviceType device_type) const;

    // A boxed call shows its whole stack, which ends with these.
    Values arguments(const at::RecordFunction &record) const {
        return last(record.inputs(), argument_count);
    }
    Values results(const at::RecordFunction &record) const {
        return last(outputs_of(record), result_count);
    }

    uint64_t updated_statistics(Values arguments) const {
        const bool evaluating = training != NONE && !arguments[training].toBool();
        return evaluating ? 0 : statistics;
    }

  private:
    static Values last(Values values, size_t count) {
        return values.slice(values.size() - std::min(count, values.size()));
    }
};

} // namespace ebbtide

#endif
