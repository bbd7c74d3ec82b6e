// A replay calls the operator through the dispatcher, below autograd, autocast and Python's modes,
// on tensors that it makes over the blocks. The library answers the operator's allocations with the
// memory of the blocks to rebuild, so the results normally need no copy.
#include "recipe.h"

#include "cpu_thread_settings.h"
#include "process_settings.h"
#include "recipe_offer.h"
#include "replay_scope.h"
#include "tensor_layout.h"

#include <c10/core/AutogradState.h>
#include <c10/core/StreamGuard.h>

#include <cstdio>
#include <cstring>

// Declared here, since its header is slow to compile.
namespace at {
C10_IMPORT bool in_parallel_region();
}

namespace ebbtide {
namespace {

using c10::DispatchKey;
using c10::DispatchKeySet;
using Stack = std::vector<c10::IValue>;

// Some kernels prepare for a backward pass, with another algorithm, if these call for one.
struct AutogradModes {
    bool grad, inference;
};

AutogradModes current_autograd_modes() {
    const c10::AutogradState &state = c10::AutogradState::get_tls_state();
    return {state.get_grad_mode(), state.get_inference_mode()};
}

// A copy of the whole state could need the GIL.
void set_autograd_modes(AutogradModes modes) {
    c10::AutogradState &state = c10::AutogradState::get_tls_state();
    state.set_grad_mode(modes.grad);
    state.set_inference_mode(modes.inference);
}

// Hides a replay from autograd, autocast, modes, transforms and the profiler, and drops warnings
// that the program has had already.
class IsolationGuard {
    struct Silence final : c10::WarningHandler {
        void process(const c10::Warning &) override {}
    } silence;
    const c10::WarningUtils::WarningHandlerGuard warnings{&silence};
    const c10::impl::ForceDispatchKeyGuard keys{DispatchKeySet(DispatchKey::BackendSelect),
                                                c10::autograd_dispatch_keyset_with_ADInplaceOrView |
                                                    c10::autocast_dispatch_keyset | c10::python_ks};
    const at::DisableRecordFunctionGuard callbacks;
    const AutogradModes before = current_autograd_modes();

  public:
    explicit IsolationGuard(AutogradModes modes) {
        set_autograd_modes(modes);
    }
    ~IsolationGuard() {
        set_autograd_modes(before);
    }
};

// Memory that the replay uses beside the operator's own allocations.
class Scratch {
    c10::SmallVector<c10::DataPtr, 4> blocks;

  public:
    // On a GPU its size is odd, so that it is not taken for one of the operator's allocations.
    void *get(c10::Device device, size_t size_bytes) {
        if (device.is_cuda())
            return blocks
                .emplace_back(c10::GetAllocator(c10::kCUDA)->allocate((size_bytes + 1) | 1))
                .get();
        void *block = nullptr;
        TORCH_CHECK(posix_memalign(&block, EBB_ALIGNMENT, size_bytes) == 0, "out of memory");
        blocks.emplace_back(block, block, std::free, device);
        return std::memset(block, 0, size_bytes);
    }
};

struct TensorArgument {
    enum Kind : uint8_t { BLOCK, VALUE, STATISTIC };

    size_t position, index_in_list; // the latter is Operator::NONE for an argument of its own
    TensorLayout layout;
    Kind kind;
    bool requires_grad, is_wrapped_number;
    alignas(16) std::array<char, 16> value{};
};

c10::IValue make_tensor(const TensorArgument &kept, Scratch &scratch) {
    const TensorLayout &layout = kept.layout;
    void *address = nullptr;
    if (kept.kind == TensorArgument::VALUE) {
        address = const_cast<char *>(kept.value.data());
    } else if (kept.kind == TensorArgument::STATISTIC) {
        if (layout.device.is_cuda()) // only the CPU's kernel chooses its precision by their dtype
            return {};
        address = scratch.get(layout.device, layout.size_bytes);
    } else if (layout.block) {
        address = ebb_replay_address(layout.block);
        TORCH_CHECK(address, "argument ", kept.position, " is no longer in memory");
    }
    at::Tensor tensor = layout.at(address);
    if (kept.is_wrapped_number)
        tensor.unsafeGetTensorImpl()->set_wrapped_number(true);
    if (kept.requires_grad)
        tensor.set_requires_grad(true);
    return tensor;
}

struct Result {
    size_t position;
    TensorLayout layout;
};

at::Generator copy_of(at::Generator generator) {
    const std::lock_guard lock(generator.mutex());
    return generator.clone();
}

} // namespace

class Recipe {
    const Operator &op;
    const c10::Device device;
    std::vector<c10::IValue> arguments; // with None for each tensor, in lists too
    c10::SmallVector<TensorArgument, 3> tensors;
    c10::SmallVector<Result, 1> results;

    const ProcessSettings process_settings = ProcessSettings::current();
    const AutogradModes autograd_modes = current_autograd_modes();
    std::optional<CpuThreadSettings> cpu_settings;
    std::optional<c10::Stream> stream;
    bool disables_tf32 = false;

    at::Generator generator;      // a copy, made before the operator drew from it
    at::Generator live_generator; // until the operator has run
    size_t generator_position = Operator::NONE;

    void keep_tensor(const at::Tensor &tensor, size_t position, size_t index, bool is_statistic) {
        const c10::TensorImpl &impl = *tensor.unsafeGetTensorImpl();
        const auto kind = is_statistic                       ? TensorArgument::STATISTIC
                          : is_passed_by_value(impl, device) ? TensorArgument::VALUE
                                                             : TensorArgument::BLOCK;
        tensors.push_back({position, index, TensorLayout(impl), kind, impl.requires_grad(),
                           impl.is_wrapped_number()});
        if (TensorArgument &kept = tensors.back(); kind == TensorArgument::VALUE) {
            std::memcpy(kept.value.data(), impl.data(), impl.itemsize());
            kept.layout.size_bytes = impl.itemsize();
            kept.layout.offset = 0;
        }
    }

    static bool is_defined_tensor(const c10::IValue &value) {
        return value.isTensor() && value.toTensor().defined();
    }

    c10::IValue keep_list(const c10::IValue &value, size_t position) {
        c10::impl::GenericList list = value.toList().copy();
        for (size_t i = 0; i < list.size(); i++) {
            if (const c10::IValue &item = value.toListRef()[i]; is_defined_tensor(item)) {
                keep_tensor(item.toTensor(), position, i, false);
                list.set(i, c10::IValue());
            }
        }
        return list;
    }

    void keep_argument(const c10::IValue &value, bool is_statistic) {
        const size_t position = arguments.size();
        c10::IValue &kept = arguments.emplace_back();
        if (is_defined_tensor(value)) {
            keep_tensor(value.toTensor(), position, Operator::NONE, is_statistic);
        } else if (value.isGenerator()) {
            live_generator = value.toGenerator();
            generator_position = position;
        } else {
            kept = value.isList() ? keep_list(value, position) : value;
        }
    }

    Stack make_stack(Scratch &scratch) const {
        Stack stack = arguments;
        for (const TensorArgument &tensor : tensors) {
            c10::IValue &place = stack[tensor.position];
            if (tensor.index_in_list == Operator::NONE) {
                place = make_tensor(tensor, scratch);
                continue;
            }
            if (place.is(arguments[tensor.position]))
                place = place.toList().copy();
            place.toList().set(tensor.index_in_list, make_tensor(tensor, scratch));
        }
        return stack;
    }

    bool is_a_destination(const void *block) const {
        return std::any_of(results.begin(), results.end(), [&](const Result &result) {
            return ebb_replay_address(result.layout.block) == block;
        });
    }

    // The operator may have allocated in another order than before, so a result may be anywhere,
    // even in the place of another.
    void move_misplaced_results(const Stack &stack, Scratch &scratch) const {
        c10::SmallVector<std::pair<at::Tensor, at::Tensor>, 4> copies;
        for (const auto &[position, layout] : results) {
            void *destination = ebb_replay_address(layout.block);
            TORCH_CHECK(destination, "result ", position, " has no memory");
            at::Tensor found = stack.at(position).toTensor();
            TORCH_CHECK(layout.has_shape_of(found), "result ", position, " has another shape");
            if (layout.describes(found, destination))
                continue;
            if (is_a_destination(data_of(found.storage()).get())) {
                void *spare = scratch.get(device, layout.size_bytes);
                TORCH_CHECK(!is_a_destination(spare), "result ", position, " cannot be moved");
                found = layout.at(spare).copy_(found);
            }
            copies.emplace_back(layout.at(destination), std::move(found));
        }
        for (const auto &[to, from] : copies)
            to.copy_(from);
    }

    void call(const at::Generator &own_generator) const {
        Scratch scratch;
        Stack stack = make_stack(scratch);
        if (generator_position != Operator::NONE)
            stack[generator_position] = own_generator;
        op.call(stack);
        move_misplaced_results(stack, scratch);
    }

    void run() const {
        if (cpu_settings)
            at::get_num_threads(); // a thread's first call sets some of the process's settings
        const ProcessSettingsGuard process(process_settings);
        const IsolationGuard isolation(autograd_modes);
        const c10::OptionalStreamGuard on_stream(stream);
        std::optional<CpuThreadSettingsGuard> threads;
        if (cpu_settings) {
            TORCH_CHECK(!at::in_parallel_region(), "this thread cannot start workers");
            threads.emplace(*cpu_settings);
        }
        const at::Generator own_generator = generator.defined() ? generator.clone() : generator;
        const ReplayScope scope(device, generator.defined() ? &own_generator : nullptr,
                                disables_tf32);
        call(own_generator);
        for (const ReplayScope::Block &block : scope.gpu_blocks)
            TORCH_CHECK(!is_a_destination(block.address), "a library has kept a result's memory");
    }

  public:
    Recipe(const Operator &op, Values values, c10::Device device) : op(op), device(device) {
        const uint64_t statistics = op.updated_statistics(values);
        arguments.reserve(values.size());
        for (size_t i = 0; i < values.size(); i++)
            keep_argument(values[i], statistics >> i & 1);
        if (device.is_cpu()) {
            cpu_settings = CpuThreadSettings::current();
        } else {
            stream = c10::impl::getDeviceGuardImpl(device.type())->getStream(device);
            disables_tf32 = at::NoTF32Guard::should_disable_tf32();
        }
        if (op.may_draw && !live_generator.defined())
            live_generator = at::globalContext().defaultGenerator(device);
        if (op.may_draw)
            generator = copy_of(live_generator);
    }

    // Returns false if another thread has seeded the generator meanwhile.
    bool finish(Values values) {
        for (size_t i = 0; !op.written && i < values.size(); i++) {
            if (!is_defined_tensor(values[i]))
                continue;
            TensorLayout layout(*values[i].toTensor().unsafeGetTensorImpl());
            if (layout.block && layout.device == device)
                results.push_back({i, std::move(layout)});
        }
        const at::Generator live = std::exchange(live_generator, {});
        return !generator.defined() || live.current_seed() == generator.current_seed();
    }

    static int replay(void *context) {
        const Recipe &recipe = *static_cast<Recipe *>(context);
        const auto fail = [&](const char *cause) {
            std::fprintf(stderr, "ebbtide: cannot run %s again to rebuild a tensor: %s\n",
                         recipe.op.name(), cause);
            return 1;
        };
        try {
            recipe.run();
            return 0;
        } catch (const c10::Error &error) {
            return fail(error.what_without_backtrace());
        } catch (const std::exception &error) {
            return fail(error.what());
        }
    }
};

void RecipeDeleter::operator()(Recipe *recipe) const {
    delete recipe;
}

RecipePointer capture_recipe(const Operator &op, Values arguments, c10::Device device) noexcept {
    try {
        if (prepare_for_replays(device) && !op.has_python_kernel(device.type()))
            return RecipePointer(new Recipe(op, arguments, device));
    } catch (const std::exception &) { // a GPU's generator cannot be copied in a graph capture
        return nullptr;
    }
    return nullptr;
}

ebb_recipe finish_recipe(RecipePointer recipe, Values results) noexcept {
    try {
        const auto release = [](void *context) { delete static_cast<Recipe *>(context); };
        if (recipe->finish(results))
            return {Recipe::replay, release, recipe.release()};
    } catch (const std::exception &) {
        return {};
    }
    return {};
}

} // namespace ebbtide
