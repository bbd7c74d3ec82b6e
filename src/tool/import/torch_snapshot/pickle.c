#include "tool/import/torch_snapshot/pickle.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

/* The type tag in a value's low bits. OTHER is a float, bytes or a huge integer; none is needed. */
enum { NONE, NUMBER, TEXT, LIST, DICT, OTHER, TYPE_BITS = 3 };

enum { MAX_STACK = 1 << 20, MAX_MARKS = 1000, MAX_TEXT_BYTES = 1 << 20, MAX_VALUES = 1 << 30 };

#define LONG_LIST UINT32_MAX /* in place of a length */

typedef struct {
    ebb_file_reader *input;
    size_t at;
    uint64_t buffer_offset; /* in the file */
    size_t key_count;
    ebb_pickle *pickle;
    ebb_pickle_values stack, memo;
    size_t marks[MAX_MARKS], mark_count;
    ebb_map list_of_hash;
    EBB_VEC(char) text;
    ebb_status status; /* keeps the first failure, after which reads return zeros */
    ebb_error *err;
} unpickler;

static ebb_pickle_value make_value(unsigned type, uint64_t payload) {
    return payload << TYPE_BITS | type;
}

static unsigned type_of(ebb_pickle_value value) {
    return value & ((1 << TYPE_BITS) - 1);
}

ebb_pickle_value ebb_pickle_get(const ebb_pickle *pickle, ebb_pickle_value dict, unsigned key) {
    if (type_of(dict) != DICT)
        return 0;
    ebb_pickle_container container = pickle->containers.at[dict >> TYPE_BITS];
    uint32_t bit = UINT32_C(1) << key;
    return container.shape & bit
               ? pickle->values
                     .at[container.first + __builtin_popcount(container.shape & (bit - 1))]
               : 0;
}

ebb_pickle_list ebb_pickle_items(const ebb_pickle *pickle, ebb_pickle_value list) {
    if (type_of(list) != LIST)
        return (ebb_pickle_list){0};
    ebb_pickle_container container = pickle->containers.at[list >> TYPE_BITS];
    if (container.shape != LONG_LIST)
        return (ebb_pickle_list){pickle->values.at + container.first, container.shape};
    const ebb_pickle_values *own = &pickle->long_lists.at[container.first];
    return (ebb_pickle_list){own->at, own->count};
}

uint32_t ebb_pickle_text(ebb_pickle_value value) {
    return type_of(value) == TEXT ? (uint32_t)(value >> TYPE_BITS) : EBB_NONE;
}

int64_t ebb_pickle_number(ebb_pickle_value value, int64_t otherwise) {
    return type_of(value) == NUMBER ? (int64_t)value >> TYPE_BITS : otherwise;
}

static void refuse(unpickler *m, const char *why) {
    if (m->status == EBB_OK)
        m->status = ebb_fail(m->err, EBB_BAD_INPUT, "%s, byte %" PRIu64 ": %s", m->input->path,
                             m->buffer_offset + m->at, why);
}

static void read_across_buffers(unpickler *m, char *into, size_t count) {
    ebb_file_reader *input = m->input;
    memset(into, 0, count);
    while (count && m->status == EBB_OK) {
        size_t part = EBB_MIN(count, input->count - m->at);
        memcpy(into, input->bytes + m->at, part);
        into += part;
        count -= part;
        m->at += part;
        if (!count)
            break;
        m->buffer_offset += input->count;
        m->at = 0;
        m->status = ebb_file_reader_next(input, m->err);
        if (!input->count)
            refuse(m, "the pickle ends too soon; is the file truncated?");
    }
}

static inline uint64_t read_number(unpickler *m, size_t bytes) {
    unsigned char across[8];
    const unsigned char *from = (const unsigned char *)m->input->bytes + m->at;
    if (m->at + bytes <= m->input->count) {
        m->at += bytes;
    } else {
        read_across_buffers(m, (char *)across, bytes);
        from = across;
    }
    uint64_t value = 0;
    for (size_t i = 0; i < bytes; i++)
        value |= (uint64_t)from[i] << 8 * i;
    return value;
}

static char *read_bytes(unpickler *m, uint64_t *count) {
    if (*count > MAX_TEXT_BYTES) {
        refuse(m, "a string is over the limit of 1 MiB");
        *count = 0;
    }
    EBB_RESERVE(m->text, *count + 1);
    read_across_buffers(m, m->text.at, *count);
    m->text.at[*count] = '\0';
    return m->text.at;
}

static ebb_pickle_value read_text(unpickler *m, uint64_t count) {
    char *text = read_bytes(m, &count);
    for (char *end = text; (end += strlen(end)) < text + count;)
        *end = '?';
    return make_value(TEXT, ebb_names_add(&m->pickle->texts, text));
}

static ebb_pickle_value skip_value(unpickler *m, uint64_t count) {
    read_bytes(m, &count);
    return OTHER;
}

static ebb_pickle_value read_long(unpickler *m, uint64_t count) {
    if (count > 8)
        return skip_value(m, count);
    unsigned unused_bits = count ? 64 - 8 * (unsigned)count : 0;
    int64_t number = (int64_t)(read_number(m, count) << unused_bits) >> unused_bits;
    ebb_pickle_value value = make_value(NUMBER, (uint64_t)number);
    return ebb_pickle_number(value, 0) == number ? value : OTHER;
}

static inline void push(unpickler *m, ebb_pickle_value value) {
    if (m->stack.count == MAX_STACK)
        refuse(m, "the pickle is over the limit of 1,048,576 values waiting for a container");
    else
        EBB_PUSH(m->stack, value);
}

static ebb_pickle_value top(unpickler *m) {
    if (m->stack.count > (m->mark_count ? m->marks[m->mark_count - 1] : 0))
        return m->stack.at[m->stack.count - 1];
    refuse(m, "the pickle is damaged: a value is missing");
    return 0;
}

/* The items stay readable until the next push. */
static ebb_pickle_list pop(unpickler *m, size_t count) {
    for (size_t i = 0; i < count; i++) {
        top(m);
        if (m->status != EBB_OK)
            return (ebb_pickle_list){0};
        m->stack.count--;
    }
    return (ebb_pickle_list){m->stack.at + m->stack.count, count};
}

static ebb_pickle_list pop_to_mark(unpickler *m) {
    if (!m->mark_count) {
        refuse(m, "the pickle is damaged: a mark is missing");
        return (ebb_pickle_list){0};
    }
    size_t count = m->stack.count - m->marks[--m->mark_count];
    m->stack.count -= count;
    return (ebb_pickle_list){m->stack.at + m->stack.count, count};
}

static void check_value_limit(unpickler *m, size_t count) {
    if (count >= MAX_VALUES)
        refuse(m, "the pickle is over the limit of 1,073,741,824 values");
}

static void extend(unpickler *m, ebb_pickle_values *values, ebb_pickle_list items) {
    check_value_limit(m, values->count + items.count);
    EBB_RESERVE(*values, values->count + items.count);
    if (items.count)
        memcpy(values->at + values->count, items.at, items.count * sizeof *items.at);
    values->count += items.count;
}

static ebb_pickle_value new_container(unpickler *m, unsigned type) {
    check_value_limit(m, m->pickle->containers.count);
    EBB_PUSH(m->pickle->containers, {0, 0});
    return make_value(type, m->pickle->containers.count - 1);
}

/* Every event has its own list of frames, but few are distinct, so equal lists share storage. */
static uint32_t intern_list(unpickler *m, ebb_pickle_list items) {
    ebb_pickle_values *values = &m->pickle->values;
    uint64_t hash = items.count;
    for (size_t i = 0; i < items.count; i++)
        hash = ebb_rolling_hash(hash, items.at[i]);
    uint32_t first = ebb_map_get(&m->list_of_hash, hash);
    if (first != EBB_NONE && first + items.count <= values->count &&
        memcmp(values->at + first, items.at, items.count * sizeof *items.at) == 0)
        return first;
    first = (uint32_t)values->count;
    ebb_map_put(&m->list_of_hash, hash, first);
    extend(m, values, items);
    return first;
}

static ebb_pickle_value append(unpickler *m, ebb_pickle_value list, ebb_pickle_list items) {
    ebb_pickle *pickle = m->pickle;
    if (type_of(list) != LIST)
        refuse(m, "the pickle is damaged: it appends to something that is not a list");
    if (m->status != EBB_OK || !items.count)
        return list;
    ebb_pickle_container *container = &pickle->containers.at[list >> TYPE_BITS];
    if (!container->shape) {
        *container = (ebb_pickle_container){intern_list(m, items), (uint32_t)items.count};
        return list;
    }
    if (container->shape != LONG_LIST) {
        ebb_pickle_values own = {0};
        extend(m, &own, ebb_pickle_items(pickle, list));
        *container = (ebb_pickle_container){(uint32_t)pickle->long_lists.count, LONG_LIST};
        EBB_PUSH(pickle->long_lists, own);
    }
    extend(m, &pickle->long_lists.at[container->first], items);
    return list;
}

static ebb_pickle_value set_items(unpickler *m, ebb_pickle_value dict, ebb_pickle_list items) {
    ebb_pickle *pickle = m->pickle;
    if (type_of(dict) != DICT || items.count % 2)
        refuse(m, "the pickle is damaged: it sets items in something that is not a dict");
    if (m->status != EBB_OK)
        return dict;
    ebb_pickle_container *container = &pickle->containers.at[dict >> TYPE_BITS];
    ebb_pickle_value by_key[EBB_PICKLE_KEYS], packed[EBB_PICKLE_KEYS];
    uint32_t shape = container->shape, count = 0;
    assert(m->key_count <= EBB_PICKLE_KEYS);
    for (uint32_t rest = shape; rest; rest &= rest - 1)
        by_key[__builtin_ctz(rest)] = pickle->values.at[container->first + count++];
    for (size_t i = 0; i < items.count; i += 2) {
        uint32_t key = ebb_pickle_text(items.at[i]);
        if (key < m->key_count) {
            by_key[key] = items.at[i + 1];
            shape |= UINT32_C(1) << key;
        }
    }
    count = 0;
    for (uint32_t rest = shape; rest; rest &= rest - 1)
        packed[count++] = by_key[__builtin_ctz(rest)];
    *container = (ebb_pickle_container){(uint32_t)pickle->values.count, shape};
    extend(m, &pickle->values, (ebb_pickle_list){packed, count});
    return dict;
}

/* Python numbers its memo in order, from 0 or 1. */
static void memo_put(unpickler *m, uint64_t index) {
    ebb_pickle_value value = top(m);
    check_value_limit(m, m->memo.count);
    if (index > m->memo.count + 1)
        refuse(m, "the pickle is damaged: its memo skips numbers");
    if (m->status != EBB_OK)
        return;
    while (m->memo.count <= index)
        EBB_PUSH(m->memo, 0);
    m->memo.at[index] = value;
}

static void memo_get(unpickler *m, uint64_t index) {
    if (index < m->memo.count)
        push(m, m->memo.at[index]);
    else
        refuse(m, "the pickle is damaged: it refers to a memo entry that it never stored");
}

static void add_to_top(unpickler *m, unsigned type, ebb_pickle_list items) {
    (type == LIST ? append : set_items)(m, top(m), items);
}

static void push_new(unpickler *m, unsigned type, ebb_pickle_list items) {
    push(m, (type == LIST ? append : set_items)(m, new_container(m, type), items));
}

/* The opcode names are those of Python's pickletools. */
static void execute(unpickler *m, uint64_t opcode) {
    // clang-format off
    switch (opcode) {
    case 0x80: read_number(m, 1); break;                                    /* PROTO */
    case 0x95: read_number(m, 8); break;                                    /* FRAME */
    case 0x94: memo_put(m, m->memo.count); break;                           /* MEMOIZE */
    case 'q': memo_put(m, read_number(m, 1)); break;                        /* BINPUT */
    case 'r': memo_put(m, read_number(m, 4)); break;                        /* LONG_BINPUT */
    case 'h': memo_get(m, read_number(m, 1)); break;                          /* BINGET */
    case 'j': memo_get(m, read_number(m, 4)); break;                          /* LONG_BINGET */
    case '0': pop(m, 1); break;                                             /* POP */
    case '1': pop_to_mark(m); break;                                        /* POP_MARK */
    case 'N': push(m, NONE); break;                                      /* NONE */
    case 0x88: case 0x89: push(m, make_value(NUMBER, opcode == 0x88)); break;     /* NEWTRUE, NEWFALSE */
    case 'K': push(m, make_value(NUMBER, read_number(m, 1))); break;              /* BININT1 */
    case 'M': push(m, make_value(NUMBER, read_number(m, 2))); break;              /* BININT2 */
    case 'J': push(m, read_long(m, 4)); break;                              /* BININT */
    case 0x8a: push(m, read_long(m, read_number(m, 1))); break;             /* LONG1 */
    case 0x8b: push(m, read_long(m, read_number(m, 4))); break;             /* LONG4 */
    case 'G': push(m, skip_value(m, 8)); break;                             /* BINFLOAT */
    case 0x8c: case 'U': push(m, read_text(m, read_number(m, 1))); break;   /* SHORT_BINUNICODE */
    case 'X': case 'T': push(m, read_text(m, read_number(m, 4))); break;    /* BINUNICODE */
    case 0x8d: push(m, read_text(m, read_number(m, 8))); break;             /* BINUNICODE8 */
    case 'C': push(m, skip_value(m, read_number(m, 1))); break;             /* SHORT_BINBYTES */
    case 'B': push(m, skip_value(m, read_number(m, 4))); break;             /* BINBYTES */
    case 0x8e: case 0x96: push(m, skip_value(m, read_number(m, 8))); break; /* BINBYTES8 */
    case ']': case ')': case 0x8f: push(m, new_container(m, LIST)); break;  /* EMPTY_LIST */
    case '}': push(m, new_container(m, DICT)); break;                       /* EMPTY_DICT */
    case 0x85: case 0x86: case 0x87: push_new(m, LIST, pop(m, opcode - 0x84)); break; /* TUPLE1 */
    case 't': case 'l': case 0x91: push_new(m, LIST, pop_to_mark(m)); break; /* TUPLE */
    case 'd': push_new(m, DICT, pop_to_mark(m)); break;                     /* DICT */
    case 'a': add_to_top(m, LIST, pop(m, 1)); break;                        /* APPEND */
    case 'e': case 0x90: add_to_top(m, LIST, pop_to_mark(m)); break;        /* APPENDS */
    case 's': add_to_top(m, DICT, pop(m, 2)); break;                        /* SETITEM */
    case 'u': add_to_top(m, DICT, pop_to_mark(m)); break;                   /* SETITEMS */
    // clang-format on
    case '(': /* MARK */
        if (m->mark_count == MAX_MARKS)
            refuse(m, "the pickle is nested past the limit of 1,000 levels");
        else
            m->marks[m->mark_count++] = m->stack.count;
        break;
    default:
        refuse(m, opcode && strchr("cRbioPQ\x81\x82\x83\x84\x92\x93", (int)opcode)
                      ? "the pickle names a Python class or function, which ebbtide never runs; a "
                        "memory snapshot holds only plain data, so is this a checkpoint?"
                      : "the pickle is damaged: unknown opcode");
    }
}

bool ebb_is_pickle(const ebb_file_reader *input) {
    return input->count >= 2 && input->bytes[0] == '\x80' && input->bytes[1] >= 2 &&
           input->bytes[1] <= 5;
}

ebb_status ebb_pickle_read(ebb_file_reader *input, const char *const *words, size_t word_count,
                           size_t key_count, ebb_pickle *pickle, ebb_error *err) {
    *pickle = (ebb_pickle){0};
    unpickler m = {.input = input, .key_count = key_count, .pickle = pickle, .err = err};
    EBB_RESERVE(m.stack, 1);
    EBB_RESERVE(pickle->values, 1);
    for (size_t i = 0; i < word_count; i++)
        ebb_names_add(&pickle->texts, words[i]);
    for (uint64_t opcode; m.status == EBB_OK && (opcode = read_number(&m, 1)) != '.';
         pickle->opcodes++)
        execute(&m, opcode);
    pickle->root = top(&m);
    while (m.status == EBB_OK && input->count) /* read on to verify gzip's checksum */
        m.status = ebb_file_reader_next(input, err);
    free(m.stack.at);
    free(m.memo.at);
    free(m.text.at);
    ebb_map_free(&m.list_of_hash);
    return m.status;
}

void ebb_pickle_free(ebb_pickle *pickle) {
    EBB_EACH (list, pickle->long_lists)
        free(list->at);
    free(pickle->long_lists.at);
    free(pickle->containers.at);
    free(pickle->values.at);
    ebb_names_free(&pickle->texts);
    *pickle = (ebb_pickle){0};
}
