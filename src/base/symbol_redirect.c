/* Exporting a function's name would work only if this library were preloaded, and not for a look-up
 * through libc's own handle, as ctypes makes. So two tables are rewritten instead: the symbol that
 * defines the function, which the loader reads for all that it binds from now on, and the pointers
 * that it has bound already. */
#include "base/symbol_redirect.h"

#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef ElfW(Addr) word;

typedef struct {
    ebb_redirection *all;
    size_t count;
    bool complete;
} redirect_state;

/* The protection that the loader gave an address's page, or -1 if it is outside the object. */
static int protection_at(const struct dl_phdr_info *object, word address) {
    word page_mask = ~(word)(sysconf(_SC_PAGESIZE) - 1);
    int protection = -1;
    for (const ElfW(Phdr) *p = object->dlpi_phdr; p < object->dlpi_phdr + object->dlpi_phnum; p++) {
        word first = object->dlpi_addr + p->p_vaddr, end = first + p->p_memsz;
        if (p->p_type == PT_GNU_RELRO && address >= (first & page_mask) &&
            address < (end & page_mask))
            return PROT_READ;
        if (p->p_type == PT_LOAD && address >= first && address < end)
            protection = PROT_READ | (p->p_flags & PF_W ? PROT_WRITE : 0) |
                         (p->p_flags & PF_X ? PROT_EXEC : 0);
    }
    return protection;
}

/* Other threads may be reading it, and get the old value or the new. */
static bool store(const struct dl_phdr_info *object, word *place, word value) {
    size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    void *page = (void *)((word)place & ~(page_bytes - 1));
    int protection = protection_at(object, (word)place);
    bool read_only = !(protection & PROT_WRITE);
    if (protection < 0 || (read_only && mprotect(page, page_bytes, protection | PROT_WRITE) != 0))
        return false;
    __atomic_store_n(place, value, __ATOMIC_RELEASE);
    if (read_only)
        mprotect(page, page_bytes, protection);
    return true;
}

/* 0 if the object's dynamic section has no such entry. */
static word dynamic_value(const struct dl_phdr_info *object, ElfW(Sxword) tag) {
    for (const ElfW(Phdr) *p = object->dlpi_phdr; p < object->dlpi_phdr + object->dlpi_phnum; p++) {
        const ElfW(Dyn) *entry = (const ElfW(Dyn) *)(object->dlpi_addr + p->p_vaddr);
        for (; p->p_type == PT_DYNAMIC && entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag == tag)
                return entry->d_un.d_val;
    }
    return 0;
}

/* The loader has added the object's base to these, unless the section is read-only. */
static void *dynamic_table(const struct dl_phdr_info *object, ElfW(Sxword) tag) {
    word value = dynamic_value(object, tag);
    return (void *)(value && value < object->dlpi_addr ? value + object->dlpi_addr : value);
}

/* Only a hash table says how many symbols there are. In GNU's, the last chain ends with the last
 * symbol. */
static size_t count_symbols(const struct dl_phdr_info *object) {
    const uint32_t *sysv = dynamic_table(object, DT_HASH),
                   *gnu = dynamic_table(object, DT_GNU_HASH);
    if (sysv || !gnu)
        return sysv ? sysv[1] : 0;
    uint32_t bucket_count = gnu[0], first_hashed = gnu[1], filter_words = gnu[2], last = 0;
    const uint32_t *buckets = (const uint32_t *)((const word *)&gnu[4] + filter_words);
    for (uint32_t i = 0; i < bucket_count; i++)
        last = buckets[i] > last ? buckets[i] : last;
    if (last < first_hashed)
        return first_hashed;
    while (!(buckets[bucket_count + last - first_hashed] & 1))
        last++;
    return last + 1;
}

/* Other names for one function go to the same wrapper. */
static word wrapper_of(const redirect_state *state, word function) {
    for (size_t i = 0; function && i < state->count; i++)
        if ((word)state->all[i].real == function)
            return (word)state->all[i].wrapper;
    return 0;
}

static int rewrite_symbols(struct dl_phdr_info *object, size_t size, void *context) {
    redirect_state *state = context;
    (void)size;
    bool defines = false;
    for (size_t i = 0; i < state->count; i++)
        defines |= protection_at(object, (word)state->all[i].real) >= 0;
    ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
    for (size_t i = 0, count = defines ? count_symbols(object) : 0; i < count; i++) {
        word wrapper = wrapper_of(state, object->dlpi_addr + symbols[i].st_value);
        if (wrapper && symbols[i].st_shndx != SHN_UNDEF)
            state->complete &= store(object, &symbols[i].st_value, wrapper - object->dlpi_addr);
    }
    return 0;
}

/* Only a relocation that names a function, or a symbol of no known type, can have bound one. */
static void rewrite_table(redirect_state *state, const struct dl_phdr_info *object,
                          const ElfW(Rela) * table, size_t first, size_t size_bytes) {
    const ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
    for (size_t i = first; table && i < size_bytes / sizeof *table; i++) {
        const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(table[i].r_info)];
        word *place = (word *)(object->dlpi_addr + table[i].r_offset);
        if (symbol == symbols || ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT ||
            (word)place % sizeof *place)
            continue;
        word wrapper = wrapper_of(state, __atomic_load_n(place, __ATOMIC_RELAXED));
        if (wrapper)
            state->complete &= store(object, place, wrapper);
    }
}

static int rewrite_pointers(struct dl_phdr_info *object, size_t size, void *context) {
    (void)size;
    rewrite_table(context, object, dynamic_table(object, DT_JMPREL), 0,
                  dynamic_value(object, DT_PLTRELSZ));
    rewrite_table(context, object, dynamic_table(object, DT_RELA),
                  dynamic_value(object, DT_RELACOUNT), dynamic_value(object, DT_RELASZ));
    return 0;
}

/* The definition that calls reach, which may be another preloaded library's or a sanitizer's. An
 * executable that is not position-independent may answer with a stub that leads there. */
static void *find_definition(const char *name) {
    void *found = dlsym(RTLD_DEFAULT, name);
    const ElfW(Sym) *symbol = NULL;
    Dl_info info;
    if (found && dladdr1(found, &info, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
        symbol->st_shndx == SHN_UNDEF)
        return dlsym(RTLD_NEXT, name);
    return found;
}

bool ebb_redirect(ebb_redirection *all, size_t count) {
    redirect_state state = {all, count, .complete = true};
    bool any = false;
    for (size_t i = 0; i < count; i++) {
        void *real = all[i].name ? find_definition(all[i].name) : all[i].real;
        all[i].real = real;
        any |= real != NULL;
    }
    dlerror(); /* of names that nothing has */
    if (!any)
        return true;
    dl_iterate_phdr(rewrite_symbols, &state);
    dl_iterate_phdr(rewrite_pointers, &state);
    return state.complete;
}
