// Moves a new storage out of a private file mapping into a block, where the budget holds it.
// mapped_files.py chooses the storages.
#include "mapped_files.h"

#include "ebbtide/ebbtide.h"

#include <c10/core/StorageImpl.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

extern "C" EBB_API void *ebb_alloc_any_size(size_t size_bytes);

namespace {

using Storage = c10::StorageImpl;

size_t page_bytes() {
    return static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

struct Copy {
    void *block;
    char *data; // in the block
};

// The copy keeps the original's alignment, by which a library may choose its order of summation.
// The original's pages then leave the process, with anything that was written to them.
Copy copy_to_block(char *original, size_t size_bytes) {
    const auto address = reinterpret_cast<uintptr_t>(original);
    const size_t padding = address % EBB_ALIGNMENT, page = page_bytes();
    auto *block = static_cast<char *>(ebb_alloc_any_size(padding + size_bytes));
    if (!block)
        return {};
    std::memcpy(block + padding, original, size_bytes);
    const size_t head = std::min(-address % page, size_bytes);
    madvise(original + head, (size_bytes - head) / page * page, MADV_DONTNEED);
    return {block, block + padding};
}

void give(Storage *storage, void *data, void *context, c10::DeleterFnPtr deleter) {
    storage->set_data_ptr_noswap({data, context, deleter, c10::Device(c10::DeviceType::CPU)});
}

void release_copy(void *block) {
    ebb_free(block);
}

// A tensor of a file that is still open may be asked for again. Then both share their memory, and
// the second has what was written to the first, even if that has been freed.
struct SharedCopy {
    c10::weak_intrusive_ptr<Storage> file; // which also keeps its address from being reused
    Copy copy;
    size_t size_bytes, users;
};

using SharedCopies = std::map<std::pair<Storage *, char *>, SharedCopy>; // by file and original

// A thread may wait for this with the GIL. Taking or dropping a reference to a storage can need the
// GIL, so neither is done under it.
std::mutex mutex;

SharedCopies &shared_copies() {
    static SharedCopies *const all = [] { // tensors outlive static destructors
        const auto unlock = [] { mutex.unlock(); };
        pthread_atfork([] { mutex.lock(); }, unlock, unlock);
        return new SharedCopies;
    }();
    return *all;
}

// Writing to the mapping takes memory, so only what differs is written.
void write_back(const SharedCopy &shared, char *original) {
    const size_t page = page_bytes();
    for (size_t done = 0; done < shared.size_bytes; done += page) {
        const size_t size_bytes = std::min(page, shared.size_bytes - done);
        if (std::memcmp(original + done, shared.copy.data + done, size_bytes) != 0)
            std::memcpy(original + done, shared.copy.data + done, size_bytes);
    }
}

void release_shared(void *context) {
    auto &[key, shared] = *static_cast<SharedCopies::value_type *>(context);
    const auto file = shared.file.lock();
    SharedCopies::node_type removed;
    const std::lock_guard lock(mutex);
    if (--shared.users)
        return;
    if (file)
        write_back(shared, key.second);
    ebb_free(shared.copy.block);
    removed = shared_copies().extract(key);
}

} // namespace

bool ebbtide::is_copy_of_mapping(const c10::DataPtr &data) {
    return data.get_deleter() == release_copy || data.get_deleter() == release_shared;
}

// Nothing else may reach the storage's bytes. Returns 0, and leaves it mapped, if there is no room.
extern "C" EBB_API int ebb_torch_copy_mapped(Storage *storage) {
    const Copy copy =
        copy_to_block(static_cast<char *>(storage->mutable_data()), storage->nbytes());
    if (copy.block)
        give(storage, copy.data, copy.block, release_copy);
    return copy.block != nullptr;
}

// For a slice of `file`, whose slices are the same or disjoint. Returns 1 if it has made a copy, 2
// if the slice shares an earlier one, and 0 if it stays mapped.
extern "C" EBB_API int ebb_torch_share_mapped(Storage *slice, Storage *file, int may_copy) {
    SharedCopies &all = shared_copies();
    const SharedCopies::key_type key{file, static_cast<char *>(slice->mutable_data())};
    c10::weak_intrusive_ptr<Storage> weak(c10::intrusive_ptr<Storage>::reclaim_copy(file));
    std::unique_lock lock(mutex);
    auto found = all.find(key);
    if (found == all.end()) {
        const Copy copy = may_copy ? copy_to_block(key.second, slice->nbytes()) : Copy{};
        if (!copy.block)
            return 0;
        found = all.emplace(key, SharedCopy{std::move(weak), copy, slice->nbytes(), 0}).first;
    }
    const bool is_first = ++found->second.users == 1;
    lock.unlock();
    give(slice, found->second.copy.data, &*found, release_shared);
    return is_first ? 1 : 2;
}
