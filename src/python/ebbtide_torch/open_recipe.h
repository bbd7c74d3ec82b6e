// The recipe of an operator that is under way: offers it to the library, captures it if it is
// wanted, and at the operator's end gives it or takes the offer back.
#ifndef EBBTIDE_TORCH_OPEN_RECIPE_H
#define EBBTIDE_TORCH_OPEN_RECIPE_H

#include "cuda_op.h"
#include "operator_results.h"
#include "recipe.h"
#include "recipe_offer.h"

#include <exception>

namespace ebbtide {

// One for each thread.
class OpenRecipe {
    const Operator *op = nullptr;
    RecipeOffer offer;
    RecipePointer captured;
    int exceptions = 0; // that were in flight as it began

    static void name_on_host(c10::ArrayRef<ebb_access> accesses) {
        if (accesses.empty())
            return;
        ebb_op_begin(nullptr, accesses.data(), accesses.size());
        ebb_op_end();
    }

    // An op that names memory which is no block cannot be replayed.
    void take_offer_back() const {
        const ebb_access other_memory{this, EBB_READ};
        if (is_on_host())
            return name_on_host(other_memory);
        const ebb_cuda_op part{nullptr, nullptr, nullptr, &other_memory, 1};
        ebb_cuda_op_begin(&part);
        ebb_cuda_op_end();
    }

  public:
    bool withdrawn = false; // something has happened in the operator that a replay could not repeat

    // As RecipeOffer's.
    bool prepare(const Operator &called, Values arguments, Operands &operands) {
        return offer.prepare(called, arguments, operands);
    }

    bool is_on_host() const {
        return offer.device().is_cpu();
    }

    bool would_enter_python(const Operator &nested) const {
        return is_on_host() ? nested.is_python_on_cpu : nested.is_python_on_gpu;
    }

    // Call once the op is open, if `prepare` has agreed.
    void begin(const Operator &called, const at::RecordFunction &record) {
        op = &called;
        exceptions = std::uncaught_exceptions();
        if (is_on_host() ? ebb_op_offer_recipe() : ebb_cuda_op_offer_recipe())
            captured = capture_recipe(called, called.arguments(record), offer.device());
        if (!called.written && (is_on_host() || captured))
            keep_results(record);
    }

    // Names the results too. Call while the op is still open.
    void end(const at::RecordFunction &record, CudaOp &cuda_op) {
        RecipePointer recipe = std::move(captured);
        const Values values = op->results(record);
        c10::SmallVector<ebb_access, 4> results;
        const bool holds = !withdrawn && std::uncaught_exceptions() == exceptions &&
                           offer.find_results(*op, values, results);
        if (!is_on_host())
            cuda_op.add_results(values, holds ? EBB_WRITE : EBB_READ_WRITE);
        else if (holds)
            name_on_host(results);
        if (!holds)
            take_offer_back();
        if (!holds || !recipe)
            return;
        if (const ebb_recipe finished = finish_recipe(std::move(recipe), values); finished.replay)
            (is_on_host() ? ebb_op_set_recipe : ebb_cuda_op_set_recipe)(&finished);
    }
};

} // namespace ebbtide

#endif
