#include "cuda_ops.h"

#include "ebbtide/cuda.h"
#include "operators.h"
#include "python_site.h"

#include <c10/core/impl/LocalDispatchKeySet.h>
#include <c10/cuda/CUDAStream.h>

#include <algorithm>
#include <string_view>

// Its header would double the time to compile.
namespace torch::autograd {
TORCH_API int get_current_graph_task_id();
}

namespace ebbtide {
namespace {

thread_local const at::RecordFunction *outermost = nullptr; // of any kind; it has the site
thread_local const at::RecordFunction *vouched = nullptr;   // the one that is a device op
thread_local Site site;

// Some of the blocks that the op has named. Nested operators mostly name the same ones again, and
// telling the library takes its lock.
class Named {
    struct Entry {
        const void *block;
        const void *stream;
        uint64_t op;
    };
    std::array<Entry, 61> entries{};
    uint64_t op = 1;

    Entry &entry_of(const void *block) {
        return entries[reinterpret_cast<uintptr_t>(block) % entries.size()];
    }

  public:
    void clear() {
        op++;
    }

    void forget(const void *block) {
        entry_of(block) = {};
    }

    // Returns whether it was known already.
    bool add(const void *block, const void *stream) {
        Entry &entry = entry_of(block);
        const bool known = entry.block == block && entry.stream == stream && entry.op == op;
        entry = {block, stream, op};
        return known;
    }
};
thread_local Named named;

bool starts_with(std::string_view text, std::string_view start) {
    return text.substr(0, start.size()) == start;
}

// A collective goes on after its operator returns, on a stream or a thread of its own.
bool is_collective(const at::RecordFunction &record) {
    const std::string_view name = record.name();
    return starts_with(name, "c10d") || starts_with(name, "_c10d") ||
           starts_with(name, "symm_mem::") || starts_with(name, "_dtensor::");
}

// A tensor subclass or a dispatch mode can turn an aten operator into any code at all.
bool can_vouch_for(const at::RecordFunction &record, const Operands &operands) {
    const bool runs_python = (operands.in_python || c10::impl::dispatch_mode_enabled()) &&
                             !c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::Python);
    return starts_with(record.name(), "aten::") && !runs_python;
}

// Names the blocks that are new to the op, or all if it is just beginning. Each device's are named
// apart, with its own stream.
void add_to_op(const at::RecordFunction &record, const Operands &operands, bool beginning) {
    c10::SmallVector<c10::DeviceIndex, 4> done;
    c10::SmallVector<ebb_access, 16> fresh;
    for (size_t first = 0; first < operands.accesses.size(); first++) {
        const c10::DeviceIndex device = operands.devices[first];
        if (!operands.accesses[first].address ||
            std::find(done.begin(), done.end(), device) != done.end())
            continue;
        done.push_back(device);
        void *stream = c10::cuda::getCurrentCUDAStream(device).stream();
        fresh.clear();
        for (size_t i = first; i < operands.accesses.size(); i++) {
            const ebb_access &access = operands.accesses[i];
            if (operands.devices[i] == device && (!named.add(access.address, stream) || beginning))
                fresh.push_back(access);
        }
        if (fresh.empty())
            continue;
        const ebb_cuda_op op{record.name(), nullptr, stream, fresh.data(), fresh.size()};
        ebb_cuda_op_begin(&op);
        ebb_cuda_op_end();
    }
}

void begin_op(const at::RecordFunction &record, const Operands &operands) {
    const ebb_cuda_op op{record.name(), site[0] ? site.data() : nullptr, nullptr, nullptr, 0};
    named.clear();
    ebb_cuda_op_begin(&op);
    add_to_op(record, operands, true);
}

std::unique_ptr<at::ObserverContext> on_begin(const at::RecordFunction &record) {
    if (forked || record.isAsync() || (!vouched && !record.operator_name()))
        return nullptr;
    if (!outermost) {
        // Python's bindings gave up the GIL just now, and hold no lock. Autograd's engine may.
        site = torch::autograd::get_current_graph_task_id() < 0 ? python_site() : Site{};
        outermost = &record;
    }
    Operands operands{c10::kCUDA};
    operands.add_inputs(record);
    if (is_collective(record)) {
        for (const ebb_access &access : operands.accesses)
            ebb_cuda_keep(access.address);
    }
    if (vouched) {
        add_to_op(record, operands, false);
    } else if (can_vouch_for(record, operands)) {
        begin_op(record, operands);
        vouched = &record;
    }
    return nullptr;
}

void on_end(const at::RecordFunction &record, at::ObserverContext *) {
    if (outermost == &record)
        outermost = nullptr;
    if (!vouched || forked)
        return;
    Operands operands{c10::kCUDA};
    for (const c10::IValue &output : record.outputs())
        operands.add(output, EBB_READ);
    add_to_op(record, operands, false);
    if (vouched == &record) {
        vouched = nullptr;
        ebb_cuda_op_end();
    }
}

} // namespace

void watch_operators() {
    at::addGlobalCallback(at::RecordFunctionCallback(on_begin, on_end)
                              .needsInputs(true)
                              .needsOutputs(true)
                              .scopes({at::RecordScope::FUNCTION}));
}

void use_on(const c10::DataPtr &data, c10::cuda::CUDAStream stream) {
    const bool elsewhere = stream.device() != data.device();
    if (elsewhere)
        ebb_cuda_keep(data.get());
    if (!elsewhere || stream.stream()) // the library would take null for the block's own device's
        ebb_cuda_use_on(data.get(), stream.stream());
}

void block_born(const void *block) {
    named.forget(block);
}

} // namespace ebbtide
