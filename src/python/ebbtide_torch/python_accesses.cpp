// Reports the uses of CPU tensors that no operator shows, so that plans allow for them: the methods
// that loop over a tensor's memory themselves, and the code that Inductor has compiled.
#include "operator_observer.h"
#include "python_methods.h"

#include <ATen/core/TensorBase.h>

namespace {

using namespace ebbtide;

PyObject *tensor_type;

// A tensor's Python object has it after the two words of its header, and before torch 2.10 a flag.
constexpr size_t FIRST_WORD = 2, LAST_WORD = 3;
size_t tensor_word;

// Null if it is no tensor.
const at::Tensor *tensor_in(PyObject *object) {
    PyObject *type = PyObject_Type(object);
    const bool is_tensor = PyType_IsSubtype(type, tensor_type);
    Py_DecRef(type);
    return is_tensor ? reinterpret_cast<const at::Tensor *>(reinterpret_cast<void **>(object) +
                                                            tensor_word)
                     : nullptr;
}

const c10::TensorImpl *implementation_of(const at::Tensor *tensor) {
    return reinterpret_cast<const at::TensorBase *>(tensor)->unsafeGetTensorImpl();
}

// Each number is for one method, whose original it keeps.
template <int Number, ebb_mode Mode> class MethodAsOp {
    static inline void *original = nullptr;
    static inline const char *op_name = nullptr;

    static PyObject *call(PyObject *self, PyObject *argument) {
        const PythonAccess access(op_name, *tensor_in(self), Mode, {});
        return reinterpret_cast<decltype(&call)>(original)(self, argument);
    }

    static PyObject *call_with_keywords(PyObject *self, PyObject *arguments, PyObject *keywords) {
        c10::SmallVector<const at::Tensor *, 2> others;
        for (long i = 0; i < PyTuple_Size(arguments); i++) {
            if (const at::Tensor *tensor = tensor_in(PyTuple_GetItem(arguments, i)))
                others.push_back(tensor);
        }
        const PythonAccess access(op_name, *tensor_in(self), Mode, others);
        return reinterpret_cast<decltype(&call_with_keywords)>(original)(self, arguments, keywords);
    }

  public:
    // The name is the method's, after "Tensor.".
    static void wrap(const char *name) {
        PyMethodDef *method = find_method(methods_of(tensor_type), std::strchr(name, '.') + 1);
        if (!method)
            return;
        op_name = name;
        original = method->ml_meth;
        method->ml_meth = method->ml_flags & METH_KEYWORDS
                              ? reinterpret_cast<void *>(call_with_keywords)
                              : reinterpret_cast<void *>(call);
    }
};

} // namespace

// With the GIL. `type` is TensorBase, and `implementation` is the sample tensor's. Returns 0, and
// does nothing, if tensors' objects are not laid out as expected.
extern "C" EBB_API int ebb_torch_watch_methods(PyObject *type, PyObject *sample,
                                               const void *implementation) {
    tensor_type = type;
    for (tensor_word = FIRST_WORD; implementation_of(tensor_in(sample)) != implementation;
         tensor_word++) {
        if (tensor_word == LAST_WORD)
            return false;
    }
    MethodAsOp<0, EBB_READ>::wrap("Tensor.tolist");
    MethodAsOp<1, EBB_READ_WRITE>::wrap("Tensor.apply_");
    MethodAsOp<2, EBB_READ_WRITE>::wrap("Tensor.map_");
    MethodAsOp<3, EBB_READ_WRITE>::wrap("Tensor.map2_");
    return true;
}

// With the GIL. One op for all the inputs would need them in memory together, so they escape. A
// GPU's need not, since its launches show them.
extern "C" EBB_API void ebb_torch_enter_compiled(PyObject *inputs) {
    note_compiled_region(1);
    for (long i = 0; i < PyTuple_Size(inputs); i++) {
        const at::Tensor *tensor = tensor_in(PyTuple_GetItem(inputs, i));
        const c10::TensorImpl *input = tensor ? implementation_of(tensor) : nullptr;
        if (input && input->is_cpu() && input->unsafe_storage())
            ebb_escape(input->unsafe_storage()
                           .unsafeGetStorageImpl()
                           ->_mutable_data_ptr_no_checks()
                           .get());
    }
}

extern "C" EBB_API void ebb_torch_leave_compiled() {
    note_compiled_region(-1);
}
