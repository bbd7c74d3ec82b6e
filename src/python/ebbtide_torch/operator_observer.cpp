// At every call of an operator, the dispatcher gets its callbacks from
// at::getStepCallbacksUnlessEmpty. A registered callback sees every operator, and even an empty one
// adds a fifth to a step's time on the host. Most are views, or are nested in a plain operator, and
// use no new tensor. So the adapter wraps that function, and returns its callback only for the
// other operators.
#include "operator_observer.h"

#include "cpu_collectives.h"
#include "cuda_op.h"
#include "python_call_depth.h"
#include "python_call_site.h"
#include "view_operator_cache.h"

#include <ATen/Parallel.h>
#include <ATen/ops/can_cast_ops.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <c10/util/flat_hash_map.h>

// Declared here, since its header would double the compile time.
namespace torch::autograd {
TORCH_API int get_current_graph_task_id();
}

extern "C" EBB_API int ebb_redirect_function(void *function, void *wrapper);

namespace ebbtide {
namespace {

using c10::DispatchKey;
using c10::DispatchKeySet;

// With no other keys than these, an aten operator runs ATen's code on its own arguments.
constexpr DispatchKeySet PLAIN_KEYS{DispatchKey::CPU,           DispatchKey::CUDA,
                                    DispatchKey::AutogradCPU,   DispatchKey::AutogradCUDA,
                                    DispatchKey::AutocastCPU,   DispatchKey::AutocastCUDA,
                                    DispatchKey::BackendSelect, DispatchKey::ADInplaceOrView};
constexpr DispatchKeySet AUTOCAST_KEYS{DispatchKey::AutocastCPU, DispatchKey::AutocastCUDA};

struct {
    bool on_host, recording_devices;
    bool registered; // as a callback, which also sees what is not an operator
    std::atomic<bool> on_devices, forward_gradients;
} settings;

// An operator that is under way.
struct Call {
    const at::RecordFunction *record;
    int python_depth; // as it began
    ebb_cuda_origin origin;
    bool is_leaf = false; // the operators nested in it name no other tensor
    bool is_c10d = false, ends_host_op = false, ends_cuda_op = false;
};

struct ThreadState {
    c10::SmallVector<Call, 8> calls;
    ska::flat_hash_map<const char *, Operator> operators; // by the address of the name
    CudaOp cuda_op;
    Site site{};
    ViewOperatorCache view_operators;
    const void *dispatched_from = nullptr; // the latest operator that we asked to see
};

// Null if Python has been entered since, or there is none.
const Call *running_call(const ThreadState &thread) {
    const auto &calls = thread.calls;
    const bool own = !calls.empty() && calls.back().python_depth == PythonCallDepth::count();
    return own ? &calls.back() : nullptr;
}

bool is_in_leaf(const ThreadState &thread) {
    return !thread.calls.empty() && thread.calls.back().is_leaf && running_call(thread);
}

// Operators may still run after a thread's thread_local objects are destroyed.
ThreadState &thread_state() {
    thread_local ThreadState *thread = nullptr;
    if (C10_LIKELY(thread))
        return *thread;
    static const pthread_key_t key = [] {
        pthread_key_t made;
        pthread_key_create(&made, [](void *) { delete std::exchange(thread, nullptr); });
        return made;
    }();
    pthread_setspecific(key, thread = new ThreadState);
    return *thread;
}

// Reading a schema copies it, so the answers are kept.
Operator operator_of(ThreadState &thread, const at::RecordFunction &record, const char *name) {
    const auto found = thread.operators.find(name);
    if (found != thread.operators.end())
        return found->second;
    return thread.operators.emplace(name, Operator(*record.operator_schema())).first->second;
}

// A tensor subclass or a dispatch mode can turn an aten operator into any code at all. Autocast
// gives a nested operator the casts that it has kept.
void classify(Call &call, const Operator &op, const Operands &operands) {
    const c10::impl::LocalDispatchKeySet local = c10::impl::tls_local_dispatch_key_set();
    const DispatchKeySet keys =
        DispatchKeySet(DispatchKeySet::RAW, operands.keys) | local.included_;
    const bool plain = !(keys.raw_repr() & ~PLAIN_KEYS.raw_repr()) && !settings.forward_gradients;
    if (!op.is_aten ||
        (!plain && keys.has(DispatchKey::Python) && !local.excluded_.has(DispatchKey::Python)))
        return;
    call.origin = plain ? EBB_CUDA_OWN_PLAIN : EBB_CUDA_OWN;
    call.is_leaf = plain && !op.keeps_tensors && local.excluded_.has_all(AUTOCAST_KEYS);
}

void begin_on_host(ThreadState &thread, Call &call, const char *name, const Operator &op,
                   const Operands &operands) {
    if (thread.calls.size() == 1 && !CpuCollectives::is_backend_thread()) {
        CpuCollectives::release_completed();
        call.ends_host_op = !operands.on_host.empty() || !operands.on_other_device;
        if (call.ends_host_op)
            ebb_op_begin(name, operands.on_host.data(), operands.on_host.size());
    }
    call.is_c10d = op.is_c10d;
    if (op.is_c10d)
        CpuCollectives::begin(*call.record, op);
}

// Python's bindings gave up the GIL just now, and hold no lock. Autograd's engine may.
void find_site(ThreadState &thread) {
    if (torch::autograd::get_current_graph_task_id() < 0)
        thread.site = python_call_site();
    else
        thread.site[0] = '\0';
}

void begin_on_devices(ThreadState &thread, Call &call, const char *name, const Operator &op,
                      const Operands &operands) {
    if (call.is_leaf && !op.returns_tensors && !operands.on_other_device &&
        !operands.on_host.empty())
        return; // such as an optimizer's item() on its step count
    if (settings.recording_devices && thread.calls.size() == 1)
        find_site(thread);
    for (size_t i = 0; op.is_collective && i < operands.on_gpus.size(); i++)
        ebb_cuda_keep(operands.on_gpus[i].address);
    if (thread.cuda_op.is_open()) {
        thread.cuda_op.add(operands);
    } else if (call.origin != EBB_CUDA_FOREIGN) {
        const char *site = thread.site[0] ? thread.site.data() : nullptr;
        thread.cuda_op.begin(name, site, operands, !call.is_leaf);
        call.ends_cuda_op = true;
    }
}

// An operator outside aten:: may do anything with its tensors' addresses.
void escape(const Operands &operands) {
    for (const ebb_access &access : operands.on_host)
        ebb_escape(access.address);
    for (const ebb_access &access : operands.on_gpus)
        ebb_escape(access.address);
}

std::unique_ptr<at::ObserverContext> on_begin(const at::RecordFunction &record) {
    ThreadState &thread = thread_state();
    if (settings.registered && (is_in_leaf(thread) || record.isAsync() || !record.operator_name()))
        return nullptr;
    const char *name = record.name();
    const Operator op = operator_of(thread, record, name);
    if (op.is_view) {
        thread.view_operators.learn(thread.dispatched_from);
        return nullptr;
    }
    Operands operands;
    operands.add_inputs(record, op);
    thread.calls.push_back({&record, PythonCallDepth::count(), EBB_CUDA_FOREIGN});
    Call call = thread.calls.back(); // a copy, since freeing a tensor below can run operators
    classify(call, op, operands);
    if (!op.is_aten && !op.is_collective)
        escape(operands);
    if (settings.on_host && !at::in_parallel_region())
        begin_on_host(thread, call, name, op, operands);
    if (settings.on_devices)
        begin_on_devices(thread, call, name, op, operands);
    thread.calls.back() = call;
    return nullptr;
}

void on_end(const at::RecordFunction &record, at::ObserverContext *) {
    ThreadState &thread = thread_state();
    if (thread.calls.empty() || thread.calls.back().record != &record)
        return;
    const Call call = thread.calls.pop_back_val();
    if (call.ends_cuda_op && settings.on_devices) {
        thread.cuda_op.add_results(record.outputs());
        thread.cuda_op.end();
    }
    if (call.is_c10d)
        CpuCollectives::end(record);
    if (call.ends_host_op)
        ebb_op_end();
}

// The library's own ops, such as a collective's, are not inside any operator's.
ebb_cuda_origin current_origin() {
    const ThreadState &thread = thread_state();
    if (!thread.cuda_op.is_open())
        return EBB_CUDA_OWN;
    const Call *call = running_call(thread);
    return call ? call->origin : EBB_CUDA_FOREIGN;
}

using StepCallbacksGetter = std::optional<at::StepCallbacks>(at::RecordScope);
StepCallbacksGetter *real_get_callbacks;

std::optional<at::StepCallbacks> get_callbacks(at::RecordScope scope) {
    std::optional<at::StepCallbacks> callbacks = real_get_callbacks(scope);
    if (scope != at::RecordScope::FUNCTION || settings.registered)
        return callbacks;
    ThreadState &thread = thread_state();
    const void *site = __builtin_return_address(0);
    if (thread.view_operators.has(site) || is_in_leaf(thread))
        return callbacks;
    thread.dispatched_from = site;
    if (!callbacks)
        callbacks.emplace();
    callbacks->callbacks_.push_back({on_begin, on_end});
    callbacks->needs_inputs_ = true;
    callbacks->needs_outputs_ |=
        settings.on_host || (!thread.cuda_op.is_open() && ebb_cuda_wants_results());
    return callbacks;
}

// Returns whether the dispatcher calls the wrapper. It does not in a torch whose calls of its own
// functions were bound at link time.
bool hook_dispatcher() {
    real_get_callbacks = at::getStepCallbacksUnlessEmpty;
    const bool complete = ebb_redirect_function(reinterpret_cast<void *>(real_get_callbacks),
                                                reinterpret_cast<void *>(get_callbacks));
    at::_ops::can_cast::call(at::kFloat, at::kFloat);
    return complete && thread_state().dispatched_from;
}

} // namespace

bool observe_operators(bool on_host) {
    if (!PythonCallDepth::locate())
        return false;
    settings.registered = !hook_dispatcher();
    settings.on_host = on_host;
    if (settings.registered)
        at::addGlobalCallback(at::RecordFunctionCallback(on_begin, on_end)
                                  .needsInputs(true)
                                  .needsOutputs(true)
                                  .scopes({at::RecordScope::FUNCTION}));
    return true;
}

void observe_cuda_ops(void *(*current_stream)(int device), bool recording) {
    CudaOp::current_stream = current_stream;
    settings.recording_devices = recording;
    ebb_cuda_set_origin_callback(current_origin);
    pthread_atfork(nullptr, nullptr, [] { settings.on_devices = false; });
    settings.on_devices = true;
}

void expect_forward_gradients() {
    settings.forward_gradients = true;
}

void note_cuda_alloc(const void *block) {
    thread_state().cuda_op.note_alloc(block);
}

bool is_in_cpu_collective() {
    return CpuCollectives::is_backend_running();
}

} // namespace ebbtide
