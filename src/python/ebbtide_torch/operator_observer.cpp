// At every call of an operator, the dispatcher gets its callbacks from
// at::getStepCallbacksUnlessEmpty. A registered callback sees every operator, and even an empty one
// adds a fifth to a step's time on the host. Most are views, or are nested in a plain operator, and
// use no new tensor. So the adapter wraps that function, and returns its callback only for the
// other operators.
//
// An op is a leaf operator: the adapter looks through the composite operators that it knows, and
// through autocast. Under a plan that was recorded without recipes, an op is an outermost operator.
#include "operator_observer.h"

#include "cpu_collectives.h"
#include "cpu_thread_settings.h"
#include "cuda_op.h"
#include "open_recipe.h"
#include "operator_results.h"
#include "operator_site_cache.h"
#include "python_call_depth.h"
#include "python_call_site.h"
#include "random_draws.h"
#include "replay_scope.h"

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

struct {
    bool on_host, recording_devices;
    bool with_recipes;
    bool registered; // as a callback, which also sees what is not an operator
    std::atomic<bool> on_devices, forward_gradients;
} settings;

// An operator that is under way.
struct Call {
    const at::RecordFunction *record;
    int python_depth; // as it began
    ebb_cuda_origin origin;
    bool is_leaf = false; // the operators nested in it name no other tensor, unless autocast does
    bool is_c10d = false, ends_host_op = false, ends_cuda_op = false;
    bool offers_recipe = false;
    uint64_t autocast_keys = 0; // that are enabled
    RandomDraw draw{};
};

struct ThreadState {
    c10::SmallVector<Call, 8> calls;
    ska::flat_hash_map<const char *, const Operator *> operators; // by the address of the name
    CudaOp cuda_op;
    OpenRecipe recipe;        // the outermost operator's, if that offers one
    int compiled_regions = 0; // that are running
    Site site{};
    const at::RecordFunction *site_owner = nullptr; // the outermost operator, if it is no op
    OperatorSiteCache dispatch_sites;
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
const Operator &operator_of(ThreadState &thread, const at::RecordFunction &record) {
    const Operator *&known = thread.operators[record.name()];
    if (!known)
        known = &Operator::of(record);
    return *known;
}

uint64_t enabled_autocast_keys() {
    return (AUTOCAST_KEYS - c10::impl::tls_local_dispatch_key_set().excluded_).raw_repr();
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
    call.autocast_keys = (AUTOCAST_KEYS - local.excluded_).raw_repr();
    const bool may_cast = call.autocast_keys & (settings.with_recipes ? op.autocast_keys : ~0ULL);
    call.is_leaf = plain && !op.keeps_tensors && !may_cast;
}

// The operators nested in an op add their blocks to it, since they may write to any.
void begin_on_host(const ThreadState &thread, Call &call, const char *name, const Operator &op,
                   const Operands &operands) {
    const bool outermost = thread.calls.size() == 1;
    if ((outermost || settings.with_recipes) && !CpuCollectives::is_backend_thread()) {
        if (outermost)
            CpuCollectives::release_completed();
        call.ends_host_op = !operands.on_host.empty() || (outermost && !operands.on_other_device);
        if (call.ends_host_op)
            ebb_op_begin(name, operands.on_host.data(), operands.on_host.size());
    }
    call.is_c10d = op.is_c10d;
    if (!op.is_c10d)
        return;
    keep_results(*call.record);
    CpuCollectives::begin(*call.record);
}

// Python's bindings gave up the GIL just now, and hold no lock. Autograd's engine may, and so may
// autocast while it calls a cast.
void find_site(ThreadState &thread) {
    if (thread.site_owner)
        return;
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

bool needs_site(const ThreadState &thread) {
    return settings.recording_devices && thread.calls.empty() && !thread.site_owner;
}

// The operator is no op. Those that it calls are, and have its call site.
void look_through(ThreadState &thread, const at::RecordFunction &record) {
    if (!needs_site(thread) || !settings.on_devices)
        return;
    find_site(thread);
    thread.site_owner = &record;
}

// Whether the operator is left out, whatever its arguments are.
bool skip(ThreadState &thread, const at::RecordFunction &record, const Operator &op) {
    if (op.is_view)
        return true;
    if (is_in_leaf(thread)) {
        Call &leaf = thread.calls.back();
        thread.recipe.withdrawn |= leaf.offers_recipe && thread.recipe.would_enter_python(op);
        if (!(leaf.autocast_keys & op.autocast_keys & enabled_autocast_keys()))
            return true;
        leaf.is_leaf = false;
        thread.recipe.withdrawn = true;
    }
    if (!settings.with_recipes || !op.is_composite)
        return false;
    look_through(thread, record);
    return true;
}

bool only_calls_others(const Operator &op, const Operands &operands) {
    return (op.is_composite_on_cpu && !operands.on_other_device) ||
           (op.autocast_keys & operands.keys &&
            op.autocast_keys & operands.keys & enabled_autocast_keys());
}

Operands operands_of(const at::RecordFunction &record, const Operator &op) {
    Operands operands;
    operands.for_recipes = settings.with_recipes;
    const Values arguments = settings.with_recipes ? op.arguments(record) : record.inputs();
    const bool with_statistics = settings.with_recipes && op.statistics;
    operands.add_all(arguments,
                     op.written | (with_statistics ? op.updated_statistics(arguments) : 0));
    return operands;
}

// Gives the operands the modes that the library has been promised, and decides on the offer.
void prepare_for_recipes(ThreadState &thread, Call &call, const Operator &op, Operands &operands) {
    const Values arguments = op.arguments(*call.record);
    CpuThreadSettings::watch();
    if (call.origin == EBB_CUDA_FOREIGN)
        operands.set_modes(EBB_READ_WRITE);
    if (op.may_draw && (call.origin != EBB_CUDA_FOREIGN || !op.is_aten)) // else a nested one draws
        call.draw.begin(device_of_call(op, arguments, operands));
    OpenRecipe &recipe = thread.recipe;
    recipe.withdrawn = thread.calls.size() > 1;
    const bool listed = op.is_replayable_on_cpu || op.is_replayable_on_gpu;
    if (!listed || !call.is_leaf || recipe.withdrawn || thread.compiled_regions)
        return;
    if (op.may_draw && settings.registered) // nor can such a torch's generators be redirected
        return;
    call.offers_recipe = recipe.prepare(op, arguments, operands);
}

std::unique_ptr<at::ObserverContext> on_begin(const at::RecordFunction &record) {
    ThreadState &thread = thread_state();
    const void *dispatched_from = std::exchange(thread.dispatched_from, nullptr);
    if (settings.registered && (record.isAsync() || !record.operator_name()))
        return nullptr;
    const Operator &op = operator_of(thread, record);
    if (skip(thread, record, op)) {
        thread.dispatch_sites.learn(dispatched_from, op);
        return nullptr;
    }
    Operands operands = operands_of(record, op);
    if (settings.with_recipes && thread.calls.empty() && only_calls_others(op, operands)) {
        look_through(thread, record);
        return nullptr;
    }
    thread.calls.push_back({&record, PythonCallDepth::count(), EBB_CUDA_FOREIGN});
    Call call = thread.calls.back(); // a copy, since freeing a tensor below can run operators
    classify(call, op, operands);
    if (settings.with_recipes)
        prepare_for_recipes(thread, call, op, operands);
    if (!op.is_aten && !op.is_collective)
        escape(operands);
    if (settings.on_host && !at::in_parallel_region())
        begin_on_host(thread, call, record.name(), op, operands);
    if (settings.on_devices)
        begin_on_devices(thread, call, record.name(), op, operands);
    call.offers_recipe &= thread.recipe.is_on_host() ? call.ends_host_op : call.ends_cuda_op;
    if (call.offers_recipe)
        thread.recipe.begin(op, record);
    thread.calls.back() = call;
    return nullptr;
}

void on_end(const at::RecordFunction &record, at::ObserverContext *) {
    ThreadState &thread = thread_state();
    if (thread.site_owner == &record)
        thread.site_owner = nullptr;
    if (thread.calls.empty() || thread.calls.back().record != &record)
        return;
    const Call call = thread.calls.pop_back_val();
    thread.recipe.withdrawn |= !call.draw.end();
    if (call.offers_recipe)
        thread.recipe.end(record, thread.cuda_op);
    if (call.ends_cuda_op && settings.on_devices) {
        if (!call.offers_recipe)
            thread.cuda_op.add_results(outputs_of(record), EBB_WRITE);
        thread.cuda_op.end();
    }
    if (call.is_c10d)
        CpuCollectives::end(record);
    if (call.ends_host_op)
        ebb_op_end();
}

// The library's own ops, such as a collective's, are not inside any operator's.
ebb_cuda_origin current_origin() {
    if (current_replay())
        return EBB_CUDA_OWN_PLAIN;
    const ThreadState &thread = thread_state();
    if (!thread.cuda_op.is_open())
        return EBB_CUDA_OWN;
    const Call *call = running_call(thread);
    return call ? call->origin : EBB_CUDA_FOREIGN;
}

using StepCallbacksGetter = std::optional<at::StepCallbacks>(at::RecordScope);
StepCallbacksGetter *real_get_callbacks;

// A quicker `skip`, which errs towards false. `op` is null if it is not known.
bool can_skip(const ThreadState &thread, const Operator *op) {
    if (op && op->is_view)
        return true;
    if (is_in_leaf(thread)) {
        const Call &leaf = thread.calls.back();
        if (!op)
            return !leaf.autocast_keys && !leaf.offers_recipe;
        return !(op->autocast_keys & leaf.autocast_keys) &&
               !(leaf.offers_recipe && thread.recipe.would_enter_python(*op));
    }
    return op && op->is_composite && !needs_site(thread);
}

std::optional<at::StepCallbacks> get_callbacks(at::RecordScope scope) {
    std::optional<at::StepCallbacks> callbacks = real_get_callbacks(scope);
    if (scope != at::RecordScope::FUNCTION || settings.registered)
        return callbacks;
    ThreadState &thread = thread_state();
    const void *site = __builtin_return_address(0);
    const Operator *op = thread.dispatch_sites.find(site);
    if (can_skip(thread, op) || current_replay())
        return callbacks;
    thread.dispatched_from = site;
    if (!callbacks)
        callbacks.emplace();
    callbacks->callbacks_.push_back({on_begin, on_end});
    if (op && op->is_composite)
        return callbacks;
    callbacks->needs_inputs_ = true;
    callbacks->needs_outputs_ |=
        settings.on_devices && !thread.cuda_op.is_open() && ebb_cuda_wants_results();
    return callbacks;
}

// Returns whether the dispatcher calls the wrapper. It does not in a torch whose calls of its own
// functions were bound at link time.
bool hook_dispatcher() {
    real_get_callbacks = at::getStepCallbacksUnlessEmpty;
    const bool complete = ebb_redirect_function(reinterpret_cast<void *>(real_get_callbacks),
                                                reinterpret_cast<void *>(get_callbacks));
    at::_ops::can_cast::call(at::kFloat, at::kFloat);
    return complete && !thread_state().operators.empty();
}

} // namespace

bool observe_operators(bool on_host) {
    if (!PythonCallDepth::locate())
        return false;
    settings.with_recipes = ebb_use_recipes();
    pthread_atfork(nullptr, nullptr, RandomDraw::reset_in_child);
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

void note_compiled_region(int change) {
    thread_state().compiled_regions += change;
}

// An operator that runs inside it, from a Python function, adds its blocks to the op.
PythonAccess::PythonAccess(const char *name, const at::Tensor &first, ebb_mode mode,
                           c10::ArrayRef<const at::Tensor *> others) {
    if (!settings.with_recipes || !settings.on_host || CpuCollectives::is_backend_thread())
        return;
    Operands operands;
    operands.for_recipes = true;
    operands.add_tensor(first, mode);
    for (const at::Tensor *tensor : others)
        operands.add_tensor(*tensor, EBB_READ);
    if (operands.on_host.empty() || operands.on_other_device)
        return;
    ThreadState &thread = thread_state();
    thread.recipe.withdrawn = true;
    thread.calls.push_back({nullptr, PythonCallDepth::count(), EBB_CUDA_FOREIGN});
    ebb_op_begin(name, operands.on_host.data(), operands.on_host.size());
    open = true;
}

PythonAccess::~PythonAccess() {
    if (!open)
        return;
    thread_state().calls.pop_back();
    ebb_op_end();
}

void note_cuda_alloc(const void *block) {
    thread_state().cuda_op.note_alloc(block);
}

bool is_in_cpu_collective() {
    return CpuCollectives::is_backend_running();
}

} // namespace ebbtide
