#include "operator_traits.h"

#include "base/view_operators.h"
#include "kernel_origin.h"
#include "operator_lists.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <string_view>

namespace ebbtide {
namespace {

using c10::DispatchKey;

bool contains(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

bool is_declared_written(const c10::AliasInfo &alias) {
    const std::vector<c10::AliasInfo> &items = alias.containedTypes();
    return alias.isWrite() || std::any_of(items.begin(), items.end(), is_declared_written);
}

void read_arguments(Operator &op, const c10::FunctionSchema &schema) {
    const bool is_backward = contains(schema.name(), "backward");
    for (size_t i = 0; i < op.argument_count && i < 64; i++) {
        const c10::Argument &argument = schema.arguments()[i];
        const std::string &name = argument.name();
        const bool declared = argument.alias_info() && is_declared_written(*argument.alias_info());
        if (declared || lists::has(lists::LIBRARY_STATE, name))
            op.written |= uint64_t{1} << i;
        else if (!is_backward && lists::has(lists::STATISTICS, name))
            op.statistics |= uint64_t{1} << i;
        const bool is_flag = argument.type()->kind() == c10::TypeKind::BoolType;
        op.training =
            is_flag && (name == "training" || name == "use_input_stats") ? i : op.training;
        op.device = op.is_aten && name == "device" ? i : op.device;
        op.pin_memory = name == "pin_memory" ? i : op.pin_memory;
        op.transposed = name == "transposed" ? i : op.transposed;
    }
}

// Without "aten::", and without the underscore of an in-place form.
std::string_view base_name(const c10::FunctionSchema &schema) {
    std::string_view name = std::string_view(schema.name()).substr(6);
    if (name.back() == '_' && name.substr(0, 2) != "__")
        name.remove_suffix(1);
    return name;
}

bool is_replayable(const Operator &op, const c10::FunctionSchema &schema) {
    const std::string_view name = base_name(schema);
    const auto &arguments = schema.arguments();
    const auto is_tensor = [](const c10::Argument &argument) {
        return argument.type()->kind() == c10::TypeKind::TensorType;
    };
    if (!lists::has(lists::REPLAYABLE, name) || op.written > 1) // such as out=
        return false;
    const auto tensors = std::count_if(arguments.begin(), arguments.end(), is_tensor);
    const int most = name == "masked_fill" ? 2 : static_cast<int>(op.written);
    return !lists::has(lists::ONLY_WITH_NUMBERS, name) || tensors <= most;
}

void read_kernels(Operator &op, const c10::FunctionSchema &schema) {
    const c10::OperatorHandle handle = c10::Dispatcher::singleton().findSchemaOrThrow(
        schema.name().c_str(), schema.overload_name().c_str());
    const auto has = [&](DispatchKey key) { return handle.hasKernelForDispatchKey(key); };
    for (const DispatchKey key : AUTOCAST_KEYS)
        op.autocast_keys |= has(key) ? c10::DispatchKeySet(key).raw_repr() : 0;
    op.may_draw = handle.hasTag(at::Tag::nondeterministic_seeded);

    // What a composite operator calls can depend on autograd, so it is never replayed.
    const bool implicit = has(DispatchKey::CompositeImplicitAutograd);
    const bool on_cpu = !implicit || has(DispatchKey::CPU);
    const bool on_gpu = !implicit || has(DispatchKey::CUDA);
    const std::string_view name = base_name(schema);
    op.is_composite_on_cpu = !on_cpu && lists::has(lists::COMPOSITE, name);
    op.is_composite = op.is_composite_on_cpu && !on_gpu;
    op.handle = std::make_shared<c10::OperatorHandle>(handle);
    op.is_python_on_cpu = op.has_python_kernel(c10::kCPU);
    op.is_python_on_gpu = op.has_python_kernel(c10::kCUDA);
    if (!is_replayable(op, schema))
        return;
    op.is_replayable_on_cpu = on_cpu && !op.is_python_on_cpu;
    op.is_replayable_on_gpu = on_gpu && !op.is_python_on_gpu;
    op.overwrites = op.written && lists::has(lists::OVERWRITING, name);
    op.is_copy = name == "copy" || name == "_to_copy";
    op.is_convolution = name == "convolution";
    op.is_index = name == "index";
}

Operator read_schema(const c10::FunctionSchema &schema) {
    const auto named = [&](std::string_view start) { return schema.name().rfind(start, 0) == 0; };
    Operator op;
    op.argument_count = schema.arguments().size();
    op.result_count = schema.returns().size();
    op.is_aten = named("aten::");
    op.is_view = ebb_is_view_operator(schema.name().c_str());
    for (const char *rnn : {"aten::lstm", "aten::gru", "aten::rnn_tanh", "aten::rnn_relu"})
        op.keeps_tensors |= schema.name() == rnn; // the state of cuDNN's dropout
    op.is_c10d = named("c10d::");
    op.is_collective =
        named("c10d") || named("_c10d") || named("symm_mem::") || named("_dtensor::");
    op.may_draw = !op.is_collective;
    for (const c10::Argument &result : schema.returns())
        op.returns_tensors |= contains(result.type()->str(), "Tensor");
    read_arguments(op, schema);
    if (op.is_aten)
        read_kernels(op, schema);
    return op;
}

} // namespace

// A list that only grows, so that it needs no lock, which a fork could copy while it is held.
const Operator &Operator::of(const at::RecordFunction &record) {
    struct Node {
        const char *name_address;
        std::string name;
        Operator op;
        Node *next;
    };
    static std::atomic<Node *> known{nullptr};
    for (const Node *node = known; node; node = node->next) {
        if (node->name_address == record.name() && node->name == record.name())
            return node->op;
    }
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access)
    auto *node =
        new Node{record.name(), record.name(), read_schema(*record.operator_schema()), known};
    while (!known.compare_exchange_weak(node->next, node)) {
    }
    return node->op;
}

void Operator::call(std::vector<c10::IValue> &stack) const {
    handle->callBoxed(stack);
}

const char *Operator::name() const {
    return handle->operator_name().name.c_str();
}

// The dispatcher knows only the file in which a kernel was registered.
bool Operator::has_python_kernel(c10::DeviceType device_type) const {
    const DispatchKey key = device_type == c10::kCPU ? DispatchKey::CPU : DispatchKey::CUDA;
    if (!handle->hasComputedKernelForDispatchKey(key))
        return false;
    const std::string place = kernel_origin(*handle, key);
    return contains(place, ".py:") || contains(place, "/dev/null");
}

} // namespace ebbtide
