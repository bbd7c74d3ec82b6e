/* Exports ebb_redirect for the PyTorch adapter, which uses it to intercept a function in
 * libtorch. */
#include "base/symbol_redirect.h"
#include "ebbtide/ebbtide.h"

EBB_API int ebb_redirect_function(void *function, void *wrapper);

int ebb_redirect_function(void *function, void *wrapper) {
    return ebb_redirect(&(ebb_redirection){NULL, wrapper, function}, 1);
}
