// The process-wide settings of torch that can change the bits of an operator's results.
// versions.py defines the macros that say which of them this torch has.
#ifndef EBBTIDE_TORCH_PROCESS_SETTINGS_H
#define EBBTIDE_TORCH_PROCESS_SETTINGS_H

#include "private_member.h"

#include <ATen/Context.h>
#include <c10/core/DefaultDtype.h>

#include <algorithm>
#include <array>
#include <utility>

// The number of threads that MKL uses can depend on this. Not every torch has MKL.
extern "C" {
__attribute__((weak, visibility("default"))) int mkl_serv_get_dynamic();
__attribute__((weak, visibility("default"))) void mkl_serv_set_dynamic(int dynamic);
}

namespace ebbtide {

// The setters of these also change others, or lose whether a precision is inherited.
struct Fp32Precisions {
    friend auto member_of(Fp32Precisions);
};
struct MatmulPrecision {
    friend auto member_of(MatmulPrecision);
};
struct CudnnTf32 {
    friend auto member_of(CudnnTf32);
};
struct BlasLibrary {
    friend auto member_of(BlasLibrary);
};
#ifndef LACKS_fp32_precision
template struct PrivateMember<Fp32Precisions, &at::Context::fp32_precision>;
#endif
template struct PrivateMember<BlasLibrary, &at::Context::blas_preferred_backend>;
template struct PrivateMember<MatmulPrecision, &at::Context::float32_matmul_precision>;
template struct PrivateMember<CudnnTf32, &at::Context::allow_tf32_cudnn>;

// The choice of an attention backend is not among them, since each backend is an operator.
class ProcessSettings {
    using Context = at::Context;

    std::array<int32_t, 48> values{};

    template <auto Get, auto Set, typename Visit> static void simple(Context &all, Visit &visit) {
        visit((all.*Get)(), [&](auto value) { (all.*Set)(value); });
    }

    template <typename Value, typename Visit> static void stored(Value &place, Visit &visit) {
        visit(place, [&](Value value) { place = value; });
    }

    template <auto Get, auto Set, typename Visit>
    static void reduction(Context &all, Visit &visit) {
#ifdef LACKS_CuBLASReductionOption
        simple<Get, Set>(all, visit);
#else
        using Reduction = at::CuBLASReductionOption;
        visit((all.*Get)(), [&](Reduction value) {
            (all.*Set)(value == Reduction::AllowReducedPrecisionWithSplitK,
                       value != Reduction::DisallowReducedPrecisionDisallowSplitK);
        });
#endif
    }

    // torch 2.9 keeps these as words, by backend and then by operator. The keys are fixed.
    template <typename Value, typename Visit> static void precisions(Value &place, Visit &visit) {
        if constexpr (std::is_enum_v<Value>) {
            stored(place, visit);
        } else if constexpr (std::is_same_v<Value, std::string>) {
            static constexpr std::array<std::string_view, 4> words{"none", "ieee", "tf32", "bf16"};
            const size_t found = std::find(words.begin(), words.end(), place) - words.begin();
            TORCH_CHECK(found < words.size(), "unknown precision ", place);
            visit(found, [&](size_t index) { place = words[index]; });
        } else {
            for (auto &entry : place)
                precisions(entry.second, visit);
        }
    }

    // Calls `visit` with each setting's value and a function that sets it.
    template <typename Visit> static void each(Visit visit) {
        Context &all = at::globalContext();
        visit(c10::get_default_dtype_as_scalartype(), [](c10::ScalarType type) {
            c10::set_default_dtype(c10::scalarTypeToTypeMeta(type));
        });
        if (mkl_serv_get_dynamic && mkl_serv_set_dynamic)
            visit(mkl_serv_get_dynamic(), mkl_serv_set_dynamic);
        simple<&Context::userEnabledMkldnn, &Context::setUserEnabledMkldnn>(all, visit);
        simple<&Context::deterministicMkldnn, &Context::setDeterministicMkldnn>(all, visit);
        simple<&Context::userEnabledNNPACK, &Context::setUserEnabledNNPACK>(all, visit);
        simple<&Context::allowFP16ReductionCPU, &Context::setAllowFP16ReductionCPU>(all, visit);

        visit(all.deterministicAlgorithms(), [&](bool on) {
            all.setDeterministicAlgorithms(on, all.deterministicAlgorithmsWarnOnly());
        });
        visit(all.deterministicAlgorithmsWarnOnly(),
              [&](bool on) { all.setDeterministicAlgorithms(all.deterministicAlgorithms(), on); });
        simple<&Context::deterministicFillUninitializedMemory,
               &Context::setDeterministicFillUninitializedMemory>(all, visit);

#ifndef LACKS_fp32_precision
        precisions(all.*member_of(Fp32Precisions{}), visit);
#endif
        stored(all.*member_of(MatmulPrecision{}), visit);
        stored(all.*member_of(CudnnTf32{}), visit);

        simple<&Context::userEnabledCuDNN, &Context::setUserEnabledCuDNN>(all, visit);
        simple<&Context::benchmarkCuDNN, &Context::setBenchmarkCuDNN>(all, visit);
        simple<&Context::deterministicCuDNN, &Context::setDeterministicCuDNN>(all, visit);
#ifdef HAS_cudnnDepthwiseKernel
        simple<&Context::cudnnDepthwiseKernel, &Context::setCuDNNDepthwiseKernel>(all, visit);
#endif
#ifdef HAS_allowNativeAot
        simple<&Context::allowNativeAot, &Context::setAllowNativeAot>(all, visit);
#endif
        stored(all.*member_of(BlasLibrary{}), visit);
        reduction<&Context::allowFP16ReductionCuBLAS, &Context::setAllowFP16ReductionCuBLAS>(all,
                                                                                             visit);
        reduction<&Context::allowBF16ReductionCuBLAS, &Context::setAllowBF16ReductionCuBLAS>(all,
                                                                                             visit);
        simple<&Context::allowFP16AccumulationCuBLAS, &Context::setAllowFP16AccumulationCuBLAS>(
            all, visit);
        visit(all._SMCarveout_EXPERIMENTAL().value_or(-1), [&](int32_t count) {
            all._setSMCarveout_EXPERIMENTAL(count < 0 ? std::nullopt : std::optional(count));
        });
    }

  public:
    static ProcessSettings current() {
        ProcessSettings settings;
        size_t i = 0;
        each([&](auto now, auto) { settings.values.at(i++) = static_cast<int32_t>(now); });
        return settings;
    }

    // Sets those that differ from `other`, and no more, since other threads use them too.
    void replace(const ProcessSettings &other) const {
        if (values == other.values)
            return;
        size_t i = 0;
        each([&](auto now, auto set) {
            if (values[i] != other.values[i])
                set(static_cast<decltype(now)>(values[i]));
            i++;
        });
    }
};

class ProcessSettingsGuard {
    const ProcessSettings &wanted;
    const ProcessSettings before = ProcessSettings::current();

  public:
    explicit ProcessSettingsGuard(const ProcessSettings &wanted) : wanted(wanted) {
        wanted.replace(before);
    }
    ~ProcessSettingsGuard() {
        before.replace(wanted);
    }
};

} // namespace ebbtide

#endif
