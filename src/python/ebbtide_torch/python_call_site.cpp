#include "python_call_site.h"

#include "ebbtide/ebbtide.h"
#include "python_api.h"

#include <atomic>
#include <charconv>
#include <string>
#include <unordered_map>

namespace {

constexpr size_t MOST_CODES = 16384;

// Guarded by the GIL, and never destroyed: other threads may outlive static destructors.
struct Files {
    std::string torch_directory;
    std::unordered_map<PyObject *, std::string> names; // by code, of which it holds a reference
};
std::atomic<Files *> files{nullptr};

// The name of some code's file without its directory, and a colon; empty for one of torch's.
const std::string &name_of(Files &known, PyObject *code) {
    if (const auto found = known.names.find(code); found != known.names.end())
        return found->second;
    if (known.names.size() == MOST_CODES) { // generated code has no end
        for (const auto &entry : known.names)
            Py_DecRef(entry.first);
        known.names.clear();
    }
    PyObject *path = PyObject_GetAttrString(code, "co_filename");
    PyObject *bytes = path ? PyUnicode_EncodeFSDefault(path) : nullptr;
    const std::string text = bytes ? PyBytes_AsString(bytes) : "?";
    PyErr_Clear();
    Py_DecRef(bytes);
    Py_DecRef(path);
    Py_IncRef(code);
    const bool is_torchs = text.rfind(known.torch_directory, 0) == 0;
    return known.names[code] = is_torchs ? "" : text.substr(text.rfind('/') + 1, 100) + ':';
}

void describe(Files &known, PyObject *frame, ebbtide::Site &site) {
    PyObject *code = PyFrame_GetCode(frame);
    if (const std::string &name = name_of(known, code); !name.empty())
        std::to_chars(&site[name.copy(site.data(), name.size())], &site.back(),
                      PyFrame_GetLineNumber(frame));
    Py_DecRef(code);
}

void search(Files &known, void *thread, ebbtide::Site &site) {
    // Making frame objects could start a collection, which would free tensors in mid-operator.
    const bool was_collecting = PyGC_Disable();
    for (PyObject *frame = PyThreadState_GetFrame(thread); frame;) {
        describe(known, frame, site);
        PyObject *caller = site[0] ? nullptr : PyFrame_GetBack(frame);
        Py_DecRef(frame);
        frame = caller;
    }
    PyErr_Clear();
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
