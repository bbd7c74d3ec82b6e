// Finds functions in the method tables of torch's Python types and modules, where the adapter
// replaces them.
#ifndef EBBTIDE_TORCH_PYTHON_METHODS_H
#define EBBTIDE_TORCH_PYTHON_METHODS_H

#include "python_api.h"

#include <cstring>

namespace ebbtide {

inline PyMethodDef *methods_of(PyObject *type) {
    return static_cast<PyMethodDef *>(PyType_GetSlot(type, Py_tp_methods));
}

// Null unless the table has such a function, and it takes two objects, or three with METH_KEYWORDS.
inline PyMethodDef *find_method(PyMethodDef *table, const char *name) {
    while (table && table->ml_name && std::strcmp(table->ml_name, name) != 0)
        table++;
    const int flags = table && table->ml_name ? table->ml_flags : 0;
    return flags & (METH_VARARGS | METH_NOARGS | METH_O) ? table : nullptr;
}

} // namespace ebbtide

#endif
