#include "imports.h"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <vector>

namespace {

struct Entry {
    void **slot;
    bool read_only, beside_original;
};

struct Search {
    const char *symbol;
    uintptr_t original;
    std::vector<Entry> entries;
};

bool lies_in(const dl_phdr_info &library, unsigned type, uintptr_t address) {
    return std::any_of(
        library.dlpi_phdr, library.dlpi_phdr + library.dlpi_phnum, [&](const Elf64_Phdr &part) {
            return part.p_type == type && address - library.dlpi_addr - part.p_vaddr < part.p_memsz;
        });
}

uintptr_t dynamic_value(const dl_phdr_info &library, Elf64_Sxword tag) {
    for (int i = 0; i < library.dlpi_phnum; i++) {
        if (library.dlpi_phdr[i].p_type != PT_DYNAMIC)
            continue;
        const uintptr_t table = library.dlpi_addr + library.dlpi_phdr[i].p_vaddr;
        for (auto *item = reinterpret_cast<const Elf64_Dyn *>(table); item->d_tag; item++) {
            if (item->d_tag == tag)
                return item->d_un.d_val;
        }
    }
    return 0;
}

// The loader has made these addresses absolute, unless their table is read-only.
template <typename Item> const Item *dynamic_table(const dl_phdr_info &library, Elf64_Sxword tag) {
    const uintptr_t address = dynamic_value(library, tag);
    return reinterpret_cast<const Item *>(address < library.dlpi_addr ? library.dlpi_addr + address
                                                                      : address);
}

int search_library(dl_phdr_info *library, size_t, void *context) {
    Search &search = *static_cast<Search *>(context);
    const auto *calls = dynamic_table<Elf64_Rela>(*library, DT_JMPREL);
    const auto *symbols = dynamic_table<Elf64_Sym>(*library, DT_SYMTAB);
    const auto *names = dynamic_table<char>(*library, DT_STRTAB);
    const size_t count = dynamic_value(*library, DT_PLTRELSZ) / sizeof *calls;
    for (size_t i = 0; i < count; i++) {
        const uintptr_t slot = library->dlpi_addr + calls[i].r_offset;
        if (std::strcmp(names + symbols[ELF64_R_SYM(calls[i].r_info)].st_name, search.symbol) == 0)
            search.entries.push_back({reinterpret_cast<void **>(slot),
                                      lies_in(*library, PT_GNU_RELRO, slot),
                                      lies_in(*library, PT_LOAD, search.original)});
    }
    return 0;
}

bool protect(const Entry &entry, int access) {
    const auto page_bytes = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
    const uintptr_t page = reinterpret_cast<uintptr_t>(entry.slot) & -page_bytes;
    return !entry.read_only || mprotect(reinterpret_cast<void *>(page), page_bytes, access) == 0;
}

} // namespace

// A page that is made writable stays so: the last page of a read-only part may hold data too.
bool ebbtide::redirect_imports(const char *symbol, const void *original, void *replacement) {
    Search search{symbol, reinterpret_cast<uintptr_t>(original), {}};
    dl_iterate_phdr(search_library, &search);
    const auto &all = search.entries;
    if (std::none_of(all.begin(), all.end(), [](const Entry &e) { return e.beside_original; }) ||
        !std::all_of(all.begin(), all.end(),
                     [](const Entry &e) { return protect(e, PROT_READ | PROT_WRITE); }))
        return false;
    for (const Entry &entry : all)
        *entry.slot = replacement;
    return true;
}
