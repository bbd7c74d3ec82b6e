#include "cuda_ops.h"

#include "ebbtide/cuda.h"
#include "operators.h"
#include "python_site.h"

#include <c10/core/impl/LocalDispatchKeySet.h>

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

void begin_op(const at::RecordFunction &record, const Operands &operands, const char *where) {
    ebb_cuda_op op{record.name(), where, nullptr, operands.accesses.data(),
                   operands.accesses.size()};
    if (!op.count)
        return ebb_cuda_op_begin(&op);
    const InContext context(operands.device.index());
    op.stream = c10::cuda::getCurrentCUDAStream(operands.device.index()).stream();
    ebb_cuda_op_begin(&op);
}

void add_to_op(const at::RecordFunction &record, const Operands &operands) {
    if (operands.accesses.empty())
        return;
    begin_op(record, operands, nullptr);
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
        begin_op(record, operands, site[0] ? site.data() : nullptr);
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

void use_on(const void *block, c10::cuda::CUDAStream stream) {
    const InContext context(stream.device_index());
    ebb_cuda_use_on(block, stream.stream());
}

} // namespace ebbtide
