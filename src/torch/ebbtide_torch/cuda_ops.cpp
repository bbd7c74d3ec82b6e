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

Operands no_operands() {
    return {c10::Device(c10::kCUDA, managed_device)};
}

void *stream_of(const Operands &operands) {
    if (operands.accesses.empty())
        return nullptr;
    return c10::cuda::getCurrentCUDAStream(operands.device.index()).stream();
}

void begin_op(const at::RecordFunction &record, const Operands &operands) {
    const ebb_cuda_op op{record.name(), site[0] ? site.data() : nullptr, stream_of(operands),
                         operands.accesses.data(), operands.accesses.size()};
    named.clear();
    for (const ebb_access &access : operands.accesses)
        named.add(access.address, op.stream);
    ebb_cuda_op_begin(&op);
}

void add_to_op(const at::RecordFunction &record, Operands &operands) {
    void *stream = stream_of(operands);
    auto &accesses = operands.accesses;
    const auto known = [&](const ebb_access &access) { return named.add(access.address, stream); };
    accesses.erase(std::remove_if(accesses.begin(), accesses.end(), known), accesses.end());
    if (accesses.empty())
        return;
    const ebb_cuda_op op{record.name(), nullptr, stream, accesses.data(), accesses.size()};
    ebb_cuda_op_begin(&op);
    ebb_cuda_op_end();
}

std::unique_ptr<at::ObserverContext> on_begin(const at::RecordFunction &record) {
    if (forked || record.isAsync() || (!vouched && !record.operator_name()))
        return nullptr;
    if (!outermost) {
        // Python's bindings gave up the GIL just now, and hold no lock. Autograd's engine may.
        site = torch::autograd::get_current_graph_task_id() < 0 ? python_site() : Site{};
        outermost = &record;
    }
    Operands operands = no_operands();
    operands.add_inputs(record);
    if (is_collective(record)) {
        for (const ebb_access &access : operands.accesses)
            ebb_cuda_keep(access.address);
    }
    if (vouched) {
        add_to_op(record, operands);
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
    Operands operands = no_operands();
    for (const c10::IValue &output : record.outputs())
        operands.add(output, EBB_READ);
    add_to_op(record, operands);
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

void claim_device(c10::DeviceIndex device) {
    c10::DeviceIndex first = managed_device;
    if (first < 0)
        managed_device.compare_exchange_strong(first, device);
}

void block_born(const void *block) {
    named.forget(block);
}

} // namespace ebbtide
