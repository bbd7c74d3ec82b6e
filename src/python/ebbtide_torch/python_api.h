// The part of Python's C API that the adapter uses, since its headers are often not installed. All
// is in the stable ABI since 3.10, except PyFrame_GetBack, which is public and has not changed
// since 3.9.
#ifndef EBBTIDE_TORCH_PYTHON_API_H
#define EBBTIDE_TORCH_PYTHON_API_H

extern "C" {
struct _object; // NOLINT(bugprone-reserved-identifier)
using PyObject = _object;

struct PyMethodDef {
    const char *ml_name;
    void *ml_meth;
    int ml_flags;
    const char *ml_doc;
};

struct PyModuleDef {
    void *m_base[5];
    const char *m_name, *m_doc;
    long m_size;
    PyMethodDef *m_methods;
};

// NumPy's, as its array interface defines it.
struct PyArrayInterface {
    int two, nd;
    char typekind;
    int itemsize, flags;
    long *shape, *strides;
    void *data;
};

enum { METH_VARARGS = 1, METH_KEYWORDS = 2, METH_NOARGS = 4, METH_O = 8, Py_tp_methods = 64 };

void *PyGILState_GetThisThreadState();
int PyGILState_Ensure();
void PyGILState_Release(int state);
int PyGC_Disable();
int PyGC_Enable();
PyObject *PyThreadState_GetFrame(void *thread);
PyObject *PyFrame_GetBack(PyObject *frame);
PyObject *PyFrame_GetCode(PyObject *frame);
int PyFrame_GetLineNumber(PyObject *frame);
PyObject *PyEval_GetGlobals();
PyObject *PyDict_GetItem(PyObject *dictionary, PyObject *key);
PyObject *PyObject_GetAttrString(PyObject *object, const char *name);
PyObject *PyCFunction_NewEx(PyMethodDef *definition, PyObject *self, PyObject *module);
PyObject *PyWeakref_NewRef(PyObject *object, PyObject *callback);
PyObject *PyUnicode_InternFromString(const char *text);
const char *PyUnicode_AsUTF8AndSize(PyObject *text, long *size);
PyObject *PyUnicode_EncodeFSDefault(PyObject *text);
char *PyBytes_AsString(PyObject *bytes);
void *PyLong_AsVoidPtr(PyObject *number);
long PyTuple_Size(PyObject *tuple);
PyObject *PyTuple_GetItem(PyObject *tuple, long index);
int PyType_IsSubtype(PyObject *type, PyObject *base);
PyObject *PyObject_Type(PyObject *object);
int PyCapsule_IsValid(PyObject *capsule, const char *name);
void *PyCapsule_GetPointer(PyObject *capsule, const char *name);
void *PyType_GetSlot(PyObject *type, int slot);
PyModuleDef *PyModule_GetDef(PyObject *module);
PyObject *PyErr_Occurred();
void PyErr_Clear();
void Py_IncRef(PyObject *object);
void Py_DecRef(PyObject *object);
}

#endif
