// Detects Python code that runs inside an operator, such as a saved-tensor hook or a kernel
// registered from Python, by counting the calls from C++ into Python.
#ifndef EBBTIDE_TORCH_PYTHON_CALL_DEPTH_H
#define EBBTIDE_TORCH_PYTHON_CALL_DEPTH_H

#include "python_api.h"

#include <cstddef>

namespace ebbtide {

// C++ calls Python through PyGILState_Ensure or pybind11's equivalent, and both keep a count in
// the thread's state. Only that thread changes the count, so it may read it without the GIL.
class PythonCallDepth {
    static constexpr size_t MAX_INTS = 48; // the state is larger, and has the count early
    static inline size_t index = 0;

  public:
    // The state's layout changes with each release, so the count is found by its behaviour.
    static bool locate() {
        const int outer = PyGILState_Ensure();
        const auto *state = static_cast<const volatile int *>(PyGILState_GetThisThreadState());
        for (size_t i = 1; !index && i < MAX_INTS; i++) {
            const int before = state[i], inner = PyGILState_Ensure(), during = state[i];
            PyGILState_Release(inner);
            index = during != before && during - 1 == before && state[i] == before ? i : 0;
        }
        PyGILState_Release(outer);
        return index;
    }

    // How many calls from C++ into Python are under way on this thread.
    static int count() {
        const auto *state = static_cast<const int *>(PyGILState_GetThisThreadState());
        return state ? state[index] : 0;
    }
};

} // namespace ebbtide

#endif
