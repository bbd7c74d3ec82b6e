/* The public API (ebbtide/cuda.h) through which a framework says how to replay its operators. */
#include "ebbtide/cuda.h"

int ebb_cuda_op_offer_recipe(void) {
    return 0;
}

void ebb_cuda_op_set_recipe(const ebb_recipe *recipe) {
    if (recipe->release)
        recipe->release(recipe->context);
}
