#include "python_call_site.h"

#include "ebbtide/ebbtide.h"
#include "python_api.h"

#include <atomic>
#include <charconv>
#include <string>
#include <unordered_map>

namespace {

constexpr size_t MAX_CODES = 16384;

// Guarded by the GIL, and never destroyed: other threads may outlive static destructors.
struct FileNames {
    std::string torch_directory, adapter_directory;
    std::unordered_map<PyObject *, std::string> names; // by code, of which it holds a reference
};
std::atomic<FileNames *> files{nullptr};

// The name of some code's file without its directory, and a colon; empty for torch's and ours.
const std::string &name_of(FileNames &cache, PyObject *code) {
    if (const auto found = cache.names.find(code); found != cache.names.end())
        return found->second;
    if (cache.names.size() == MAX_CODES) { // generated code can grow without limit
        for (const auto &entry : cache.names)
            Py_DecRef(entry.first);
        cache.names.clear();
    }
    PyObject *path = PyObject_GetAttrString(code, "co_filename");
    PyObject *bytes = path ? PyUnicode_EncodeFSDefault(path) : nullptr;
    const std::string text = bytes ? PyBytes_AsString(bytes) : "?";
    PyErr_Clear();
    Py_DecRef(bytes);
    Py_DecRef(path);
    Py_IncRef(code);
    const bool is_library =
        text.rfind(cache.torch_directory, 0) == 0 || text.rfind(cache.adapter_directory, 0) == 0;
    return cache.names[code] = is_library ? "" : text.substr(text.rfind('/') + 1, 100) + ':';
}

void describe(FileNames &cache, PyObject *frame, ebbtide::Site &site) {
    PyObject *code = PyFrame_GetCode(frame);
    if (const std::string &name = name_of(cache, code); !name.empty())
        std::to_chars(&site[name.copy(site.data(), name.size())], &site.back(),
                      PyFrame_GetLineNumber(frame));
    Py_DecRef(code);
}

void find_user_frame(FileNames &cache, void *thread, ebbtide::Site &site) {
    // Making frame objects could start a collection, which would free tensors in mid-operator.
    const bool was_collecting = PyGC_Disable();
    for (PyObject *frame = PyThreadState_GetFrame(thread); frame;) {
        describe(cache, frame, site);
        PyObject *caller = site[0] ? nullptr : PyFrame_GetBack(frame);
        Py_DecRef(frame);
        frame = caller;
    }
    PyErr_Clear();
    if (was_collecting)
        PyGC_Enable();
}

} // namespace

ebbtide::Site ebbtide::python_call_site() {
    Site site{};
    FileNames *cache = files;
    void *thread = cache ? PyGILState_GetThisThreadState() : nullptr;
    if (!thread)
        return site;
    const int state = PyGILState_Ensure();
    if (!PyErr_Occurred())
        find_user_frame(*cache, thread, site);
    PyGILState_Release(state);
    return site;
}

extern "C" EBB_API void ebb_torch_start_sites(const char *torch_directory,
                                              const char *adapter_directory) {
    files =
        new FileNames{std::string(torch_directory) + '/', std::string(adapter_directory) + '/', {}};
}

// Before the interpreter shuts down, after which a thread that asks for the GIL is killed.
extern "C" EBB_API void ebb_torch_stop_sites() {
    files = nullptr;
}
