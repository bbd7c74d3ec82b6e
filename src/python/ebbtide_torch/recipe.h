// One call of an ATen operator, kept so that the library can have it run again with the same bits.
// A recipe holds the addresses and layouts of the call's tensors, and none of the tensors.
#ifndef EBBTIDE_TORCH_RECIPE_H
#define EBBTIDE_TORCH_RECIPE_H

#include "ebbtide/ebbtide.h"
#include "operator_traits.h"

#include <memory>

namespace ebbtide {

class Recipe;

struct RecipeDeleter {
    void operator()(Recipe *recipe) const;
};
using RecipePointer = std::unique_ptr<Recipe, RecipeDeleter>;

// Call just before the operator runs, with arguments that RecipeOffer has accepted. Null if the
// call cannot be kept after all.
RecipePointer capture_recipe(const Operator &op, Values arguments, c10::Device device) noexcept;

// Call once it has run. The answer's `replay` is null if the recipe turns out to be of no use.
ebb_recipe finish_recipe(RecipePointer recipe, Values results) noexcept;

} // namespace ebbtide

#endif
