// Tells ebbtide when Python obtains a tensor's raw address (data_ptr, NumPy, DLPack), after which
// any code may use the tensor unseen. torch's functions are replaced in its own method tables, so
// every alias leads here, and they stay the objects that TorchDynamo and __torch_function__ know.
#include "ebbtide/ebbtide.h"
#include "operator_observer.h"
#include "python_methods.h"

#include <ATen/dlpack.h>

#include <string_view>
#include <unordered_map>

namespace {

using ebbtide::find_method;
using ebbtide::methods_of;

using ResultHook = bool(PyObject *result); // false if it has raised an exception

PyObject *name_key;

// Inductor's and Triton's launchers ask for an address only to check its alignment or to pass it to
// a kernel, where the scan of arguments sees it. Counting them would make every tensor of a
// compiled model an escaped one.
bool is_called_by_launcher() {
    PyObject *globals = PyEval_GetGlobals();
    PyObject *name = globals ? PyDict_GetItem(globals, name_key) : nullptr;
    const char *text = name ? PyUnicode_AsUTF8AndSize(name, nullptr) : "";
    if (!text)
        PyErr_Clear();
    const std::string_view module = text ? text : "";
    for (const char *start : {"torch._inductor.", "triton.backends.", "triton.runtime."}) {
        if (module.rfind(start, 0) == 0)
            return true;
    }
    return false;
}

// A subclass may return anything.
bool escape_address(PyObject *number) {
    const void *address = PyLong_AsVoidPtr(number);
    if (!address)
        PyErr_Clear();
    else if (!is_called_by_launcher())
        ebb_escape(address);
    return true;
}

template <typename Managed> void escape_if_named(PyObject *capsule, const char *name) {
    if (PyCapsule_IsValid(capsule, name))
        ebb_escape(static_cast<Managed *>(PyCapsule_GetPointer(capsule, name))->dl_tensor.data);
}

bool escape_capsule(PyObject *capsule) {
    escape_if_named<DLManagedTensor>(capsule, "dltensor");
#ifdef DLPACK_MAJOR_VERSION
    escape_if_named<DLManagedTensorVersioned>(capsule, "dltensor_versioned");
#endif
    return true;
}

struct PinnedRange {
    const void *address;
    size_t size_bytes;
};

// By the weak reference to each array, which this owns. The GIL guards it.
std::unordered_map<PyObject *, PinnedRange> &pinned_arrays() {
    static auto *all =
        new std::unordered_map<PyObject *, PinnedRange>; // arrays may be freed at exit
    return *all;
}

PyObject *unpin_array(PyObject *, PyObject *reference) {
    const PinnedRange range = pinned_arrays().extract(reference).mapped();
    ebb_take_back(range.address, range.size_bytes);
    return reference; // the caller drops it
}

// Its size is 0 if it is empty, or no array. torch has no negative strides.
PinnedRange range_of(PyObject *array) {
    PinnedRange range{};
    PyObject *capsule = PyObject_GetAttrString(array, "__array_struct__");
    if (capsule && PyCapsule_IsValid(capsule, nullptr)) {
        const auto *layout =
            static_cast<PyArrayInterface *>(PyCapsule_GetPointer(capsule, nullptr));
        range = {layout->data, static_cast<size_t>(layout->itemsize)};
        for (int i = 0; i < layout->nd && range.size_bytes; i++) {
            const long length = layout->shape[i];
            range.size_bytes = length ? range.size_bytes + (length - 1) * layout->strides[i] : 0;
        }
    }
    Py_DecRef(capsule);
    PyErr_Clear();
    return range;
}

// Pins the memory until the array is collected; its views and buffers keep it alive. No Python code
// may run here, since TorchDynamo would compile it.
bool pin_array(PyObject *array) {
    static PyMethodDef definition{"unpin_array", reinterpret_cast<void *>(unpin_array), METH_O,
                                  nullptr};
    static PyObject *const on_collected = PyCFunction_NewEx(&definition, nullptr, nullptr);
    const PinnedRange range = range_of(array);
    if (!range.size_bytes)
        return true;
    PyObject *reference = PyWeakref_NewRef(array, on_collected);
    if (!reference)
        return false;
    pinned_arrays().emplace(reference, range);
    ebb_lend(range.address, range.size_bytes);
    return true;
}

bool note_forward_gradients(PyObject *) {
    ebbtide::expect_forward_gradients();
    return true;
}

// Each number is for one function, whose original it keeps.
template <int Number, ResultHook *on_result> class Wrapper {
    static inline void *original = nullptr;

    template <typename... Arguments> static PyObject *call(Arguments... arguments) {
        PyObject *result = reinterpret_cast<PyObject *(*)(Arguments...)>(original)(arguments...);
        if (!result || on_result(result))
            return result;
        Py_DecRef(result);
        return nullptr;
    }

  public:
    // Returns whether the table has such a function.
    static bool wrap(PyMethodDef *table, const char *name) {
        table = find_method(table, name);
        if (!table)
            return false;
        original = table->ml_meth;
        table->ml_meth = table->ml_flags & METH_KEYWORDS
                             ? reinterpret_cast<void *>(call<PyObject *, PyObject *, PyObject *>)
                             : reinterpret_cast<void *>(call<PyObject *, PyObject *>);
        return true;
    }
};

} // namespace

// With the GIL. The arguments are torch._C and its classes TensorBase and StorageBase.
// Returns 0 if a function that every supported torch has is missing.
extern "C" EBB_API int ebb_torch_watch_escapes(PyObject *module, PyObject *tensor,
                                               PyObject *storage) {
    name_key = PyUnicode_InternFromString("__name__");
    PyMethodDef *functions = PyModule_GetDef(module)->m_methods;
    Wrapper<0, escape_address>::wrap(methods_of(tensor), "const_data_ptr"); // from torch 2.12
    Wrapper<5, escape_capsule>::wrap(functions, "_to_dlpack_versioned");    // not in older ones
    return Wrapper<1, escape_address>::wrap(methods_of(tensor), "data_ptr") &&
           Wrapper<2, escape_address>::wrap(methods_of(storage), "data_ptr") &&
           Wrapper<3, pin_array>::wrap(methods_of(tensor), "numpy") &&
           Wrapper<4, escape_capsule>::wrap(functions, "_to_dlpack") &&
           Wrapper<6, note_forward_gradients>::wrap(functions, "_enter_dual_level");
}
