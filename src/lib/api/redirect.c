/* For the PyTorch adapter alone, which redirects a function of torch's. */
#include "base/symbol_redirect.h"

#include "ebbtide/ebbtide.h"

EBB_API int ebb_redirect_function(void *function, void *wrapper);

int ebb_redirect_function(void *function, void *wrapper) {
    return ebb_redirect(&(ebb_redirection){NULL, wrapper, function}, 1);
}
