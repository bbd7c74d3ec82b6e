// Recognises the threads of Gloo, the backend of torch.distributed for the CPU. A newer torch names
// them. In an older one, a thread is Gloo's from when it first executes a collective.
#ifndef EBBTIDE_TORCH_GLOO_THREADS_H
#define EBBTIDE_TORCH_GLOO_THREADS_H

#include "ebbtide/ebbtide.h"

#include <sys/prctl.h>

#include <cstring>

#ifdef LACKS_gloo_thread_names
extern "C" {
EBB_API int ebb_redirect_function(void *function, void *wrapper);

// ProcessGroupGloo::AsyncWork::execute, which a torch without distributed training lacks.
__attribute__((weak, visibility("default"))) void gloo_execute(const void *work) __asm__(
    "_ZN4c10d16ProcessGroupGloo9AsyncWork7executeERKN3c1013intrusive_ptrIS1_NS2_6detail34intrusive_"
    "target_default_null_typeIS1_EEEE");
}
#endif

namespace ebbtide {

inline bool &is_gloo_thread() {
    thread_local bool is_gloo = [] {
        char name[16] = "";
        prctl(PR_GET_NAME, name);
        return std::strncmp(name, "pt_gloo", 7) == 0 || std::strncmp(name, "gloo_", 5) == 0;
    }();
    return is_gloo;
}

inline void watch_gloo_threads() {
#ifdef LACKS_gloo_thread_names
    static void (*volatile real)(const void *); // a constant would be redirected too
    void (*const wrapper)(const void *) = [](const void *work) {
        is_gloo_thread() = true;
        real(work);
    };
    real = gloo_execute;
    if (real)
        ebb_redirect_function(reinterpret_cast<void *>(real), reinterpret_cast<void *>(wrapper));
#endif
}

} // namespace ebbtide

#endif
