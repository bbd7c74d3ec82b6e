// Divides the lists of an optimizer's step into chunks that give the same bits as the whole lists.
// A list of gradients is divided as one of parameters is. This half of list_chunks.py is in C++
// because it needs the tensors' addresses, and asking for one from Python would make the tensor an
// escaped block.
//
// A foreach or fused kernel computes each tensor alone. What depends on the whole list is which
// kernel runs: one unsuitable tensor sends all of them down a slow path, which rounds differently
// (can_use_fast_route in ATen/native/ForeachUtils.h). So a list is divided only if every test of
// that kind has the same answer for each chunk as for the whole.
#include "base/split_marker.h"
#include "ebbtide/cuda.h"

#include <c10/core/TensorImpl.h>

#include <algorithm>
#include <cmath>
#include <vector>

extern "C" EBB_API int ebb_plan_lacks_op(const char *name);

namespace {

using c10::DispatchKey;
using Tensor = const c10::TensorImpl *;

// Parameters of n * n units get about n chunks, so that both a chunk's share of the memory and the
// cost of the added calls fall as models grow. A GPU needs larger chunks to keep it busy.
struct Rule {
    uint64_t min_bytes, unit_bytes;
};
constexpr Rule ON_CPU{4 << 20, 64 << 10}, ON_GPU{32 << 20, 2 << 20};

constexpr c10::DispatchKeySet DENSE_KEYS{DispatchKey::CPU,
                                         DispatchKey::CUDA,
                                         DispatchKey::AutogradCPU,
                                         DispatchKey::AutogradCUDA,
                                         DispatchKey::AutocastCPU,
                                         DispatchKey::AutocastCUDA,
                                         DispatchKey::ADInplaceOrView};

// The parameters of one device and dtype, which torch hands to its kernels together.
struct Group {
    Tensor first;
    std::vector<size_t> members;
    uint64_t size_bytes = 0;
};

// Not sparse, fake, conjugated, or wrapped by a subclass or a transform.
bool is_plain(Tensor tensor) {
    return !(tensor->key_set().raw_repr() & ~DENSE_KEYS.raw_repr()) && tensor->has_storage();
}

bool is_same_kind(Tensor a, Tensor b) {
    return a->device() == b->device() && a->dtype() == b->dtype();
}

// Scalars count as nothing, so no chunk has only scalars. Such a chunk would match the shapes of
// its step counts, and take the fast path where the whole list does not.
uint64_t counted_bytes(Tensor parameter) {
    return parameter->dim() ? parameter->numel() * parameter->itemsize() : 0;
}

std::vector<Group> group_parameters(const Tensor *parameters, size_t length) {
    std::vector<Group> groups;
    for (size_t i = 0; i < length; i++) {
        auto group = std::find_if(groups.begin(), groups.end(), [&](const Group &other) {
            return is_same_kind(other.first, parameters[i]);
        });
        if (group == groups.end())
            group = groups.insert(group, Group{parameters[i], {}});
        group->members.push_back(i);
        group->size_bytes += counted_bytes(parameters[i]);
    }
    return groups;
}

// 0 for a group that is too small to split.
uint64_t target_bytes(const Group &group) {
    const Rule rule = group.first->is_cuda() ? ON_GPU : ON_CPU;
    if (group.size_bytes < rule.min_bytes)
        return 0;
    const uint64_t units = group.size_bytes / rule.unit_bytes;
    return group.size_bytes / static_cast<uint64_t>(std::sqrt(units));
}

bool has_layout_of(Tensor tensor, Tensor parameter) {
    if (tensor->sizes() != parameter->sizes())
        return false;
    for (int64_t d = 0; d < tensor->dim(); d++) {
        if (tensor->size(d) != 1 && tensor->stride(d) != parameter->stride(d))
            return false;
    }
    return tensor->numel() && tensor->is_non_overlapping_and_dense();
}

// Whether the group's part of a list has one device and dtype, and is either all scalars or all
// laid out like the parameters. Temporaries that are computed from such lists are like them too.
bool is_uniform(const Group &group, const Tensor *list, const Tensor *parameters) {
    bool scalars = true, alike = true;
    for (const size_t i : group.members) {
        if (!is_same_kind(list[i], list[group.members[0]]))
            return false;
        scalars = scalars && list[i]->dim() == 0;
        alike = alike && has_layout_of(list[i], parameters[i]);
    }
    return scalars || alike;
}

// Chunks reorder the updates, which matters if two tensors share memory.
bool are_disjoint(const Tensor *tensors, size_t count) {
    std::vector<std::pair<uintptr_t, uintptr_t>> ranges;
    ranges.reserve(count);
    for (const Tensor tensor : c10::ArrayRef<Tensor>(tensors, count)) {
        if (!tensor->numel())
            continue;
        int64_t elements = 1;
        for (int64_t d = 0; d < tensor->dim(); d++)
            elements += (tensor->size(d) - 1) * tensor->stride(d);
        const void *storage =
            tensor->unsafe_storage().unsafeGetStorageImpl()->_mutable_data_ptr_no_checks().get();
        const uintptr_t begin =
            reinterpret_cast<uintptr_t>(storage) + tensor->storage_offset() * tensor->itemsize();
        ranges.emplace_back(begin, begin + elements * tensor->itemsize());
    }
    std::sort(ranges.begin(), ranges.end());
    const auto overlap = [](const auto &a, const auto &b) { return a.second > b.first; };
    return std::adjacent_find(ranges.begin(), ranges.end(), overlap) == ranges.end();
}

// Numbers the group's chunks from `chunk`, and returns the next number. Each ends at the boundary
// nearest to the target, and has at least a quarter of it. A target of 0 gives one chunk.
uint32_t number_chunks(const Group &group, const Tensor *parameters, uint64_t target,
                       uint32_t chunk, uint32_t *chunk_of) {
    uint64_t filled_bytes = 0, left_bytes = group.size_bytes;
    for (const size_t i : group.members) {
        const uint64_t size_bytes = counted_bytes(parameters[i]);
        if (target && std::min(filled_bytes, left_bytes) >= target / 4 &&
            filled_bytes + size_bytes / 2 > target) {
            chunk++;
            filled_bytes = 0;
        }
        chunk_of[i] = chunk;
        filled_bytes += size_bytes;
        left_bytes -= size_bytes;
    }
    return chunk + 1;
}

} // namespace

// With the GIL. `tensors` holds `list_count` lists of `length`, the parameters first, and then the
// step's other tensors, such as a learning rate, up to `count`. Returns the number of chunks, with
// each parameter's in `chunk_of`, or 0 if the step is to stay whole.
extern "C" EBB_API int ebb_torch_find_chunks(const Tensor *tensors, size_t count, size_t list_count,
                                             size_t length, uint32_t *chunk_of) {
    if (!std::all_of(tensors, tensors + count, is_plain))
        return 0;
    const std::vector<Group> groups = group_parameters(tensors, length);
    uint32_t chunks = 0;
    for (const Group &group : groups) {
        uint64_t target = target_bytes(group);
        for (size_t list = 0; target && list < list_count; list++)
            target = is_uniform(group, tensors + list * length, tensors) ? target : 0;
        chunks = number_chunks(group, tensors, target, chunks, chunk_of);
    }
    return chunks > groups.size() && are_disjoint(tensors, count) ? static_cast<int>(chunks) : 0;
}

// Whether the saved plan, if there is one, was recorded with no list divided.
extern "C" EBB_API int ebb_torch_plan_has_whole_lists() {
    return ebb_plan_lacks_op(EBB_SPLIT_MARKER_OP);
}

// Reports the marker op. A GPU sees only ops that use its memory, so this one reads the parameter
// that the first chunk begins with. `stream` is the current one of that parameter's GPU, if any.
extern "C" EBB_API void ebb_torch_mark_chunks(Tensor parameter, void *stream) {
    const ebb_access access{
        parameter->unsafe_storage().unsafeGetStorageImpl()->_mutable_data_ptr_no_checks().get(),
        EBB_READ};
    ebb_op_begin(EBB_SPLIT_MARKER_OP, &access, parameter->is_cpu());
    ebb_op_end();
    if (parameter->is_cuda()) {
        const ebb_cuda_op op{EBB_SPLIT_MARKER_OP, nullptr, stream, &access, 1};
        ebb_cuda_op_begin(&op);
        ebb_cuda_op_end();
    }
}
