#include "python_site.h"

#include "ebbtide/ebbtide.h"

#include <atomic>
#include <cstdio>
#include <string>
#include <unordered_map>

// Python's own headers are often not installed. These are in its stable ABI since 3.10, except
// PyFrame_GetBack, which is public and has not changed since 3.9.
extern "C" {
struct PyObject;
void *PyGILState_GetThisThreadState();
int PyGILState_Ensure();
void PyGILState_Release(int state);
int PyGC_Disable();
int PyGC_Enable();
PyObject *PyThreadState_GetFrame(void *thread);
PyObject *PyFrame_GetBack(PyObject *frame);
PyObject *PyFrame_GetCode(PyObject *frame);
int PyFrame_GetLineNumber(PyObject *frame);
PyObject *PyObject_GetAttrString(PyObject *object, const char *name);
PyObject *PyUnicode_EncodeFSDefault(PyObject *text);
char *PyBytes_AsString(PyObject *bytes);
PyObject *PyErr_Occurred();
void PyErr_Clear();
void Py_IncRef(PyObject *object);
void Py_DecRef(PyObject *object);
}

namespace {

constexpr size_t MOST_FILES = 4096;

// Guarded by the GIL, and never destroyed: other threads may outlive static destructors.
struct Files {
    std::string torch_directory;
    std::unordered_map<PyObject *, std::string> names; // by path, of which it holds a reference
};
std::atomic<Files *> files{nullptr};

// A file's name without its directory; empty for one of torch's.
const std::string &name_of(Files &known, PyObject *path) {
    if (const auto found = known.names.find(path); found != known.names.end())
        return found->second;
    if (known.names.size() == MOST_FILES) { // generated code has no end
        for (const auto &entry : known.names)
            Py_DecRef(entry.first);
        known.names.clear();
    }
    PyObject *bytes = PyUnicode_EncodeFSDefault(path);
    const std::string text = bytes ? PyBytes_AsString(bytes) : "?";
    Py_DecRef(bytes);
    Py_IncRef(path);
    const bool is_torchs = text.rfind(known.torch_directory, 0) == 0;
    return known.names[path] = is_torchs ? "" : text.substr(text.rfind('/') + 1);
}

void describe(Files &known, PyObject *frame, ebbtide::Site &site) {
    PyObject *code = PyFrame_GetCode(frame);
    if (PyObject *path = PyObject_GetAttrString(code, "co_filename")) {
        const std::string &name = name_of(known, path);
        if (!name.empty())
            snprintf(site.data(), site.size(), "%.100s:%d", name.c_str(),
                     PyFrame_GetLineNumber(frame));
        Py_DecRef(path);
    }
    Py_DecRef(code);
}

void search(Files &known, void *thread, ebbtide::Site &site) {
    // Making frame objects could start a collection, which would free tensors in mid-operator.
    const bool was_collecting = PyGC_Disable();
    for (PyObject *frame = PyThreadState_GetFrame(thread); frame;) {
        describe(known, frame, site);
        PyErr_Clear();
        PyObject *caller = site[0] ? nullptr : PyFrame_GetBack(frame);
        Py_DecRef(frame);
        frame = caller;
    }
    if (was_collecting)
        PyGC_Enable();
}

} // namespace

ebbtide::Site ebbtide::python_site() {
    Site site{};
    Files *known = files;
    void *thread = known ? PyGILState_GetThisThreadState() : nullptr;
    if (!thread)
        return site;
    const int state = PyGILState_Ensure();
    if (!PyErr_Occurred())
        search(*known, thread, site);
    PyGILState_Release(state);
    return site;
}

extern "C" EBB_API void ebb_torch_start_sites(const char *torch_directory) {
    files = new Files{std::string(torch_directory) + '/', {}};
}

// Before the interpreter shuts down, after which a thread that asks for the GIL is killed.
extern "C" EBB_API void ebb_torch_stop_sites() {
    files = nullptr;
}
