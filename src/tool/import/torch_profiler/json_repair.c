/* In valid JSON, a quote between a letter and a colon can only end a key. So values are found
 * without parsing, and each is judged by the rest of its line. */
#include "tool/import/torch_profiler/json_repair.h"

#include "tool/import/torch_profiler/json_keys.h"

#include <ctype.h>

enum { MAX_KEY_BYTES = 256 };

typedef struct {
    const char *begin, *end;
} span;

typedef struct {
    ebb_json_repair *repair;
    span input;
    const char *copied; /* the input before this is in repair->text */
} json_editor;

bool ebb_is_from_kineto(const ebb_file_reader *file) {
    static const char key[] = "\"schemaVersion\":";
    return memmem(file->bytes, file->count, key, strlen(key));
}

static bool begins_with(span text, const char *word) {
    return (size_t)(text.end - text.begin) >= strlen(word) &&
           memcmp(text.begin, word, strlen(word)) == 0;
}

static bool equals(span text, const char *word) {
    return (size_t)(text.end - text.begin) == strlen(word) && begins_with(text, word);
}

static const char *find(span text, const char *word) {
    return memmem(text.begin, (size_t)(text.end - text.begin), word, strlen(word));
}

static const char *skip_spaces(const char *at, const char *end) {
    while (at < end && (*at == ' ' || *at == '\t' || *at == '\r'))
        at++;
    return at;
}

/* The length of the escape sequence at `at`, or 0 if it is not a valid one. */
static size_t escape_bytes(const char *at, const char *end) {
    if (at + 1 == end || (at[1] && strchr("\"\\/bfnrt", at[1])))
        return 2;
    for (int i = 2; i < 6 && at + i < end; i++)
        if (!isxdigit((unsigned char)at[i]))
            return 0;
    return at[1] == 'u' ? 6 : 0;
}

/* Just past the string that opens at `at`; `end` if it is cut off there; NULL if it is invalid. */
static const char *skip_string(const char *at, const char *end) {
    for (size_t step = 1; step < (size_t)(end - at);) {
        at += step;
        if (*at == '"')
            return at + 1;
        step = *at == '\\' ? escape_bytes(at, end) : (unsigned char)*at >= ' ';
        if (!step)
            return NULL;
    }
    return end;
}

/* Whether the rest of the line could follow a member of an object. */
static bool ends_member(const char *at, const char *end) {
    at = skip_spaces(at, end);
    if (at == end || *at != ',')
        return at == end || *at == '\n' || *at == '}';
    at = skip_spaces(at + 1, end);
    if (at == end || *at != '"')
        return at == end || *at == '\n';
    at = skip_string(at, end);
    at = at ? skip_spaces(at, end) : NULL;
    return at && (at == end || *at == '\n' || *at == ':');
}

static void append(json_editor *r, const char *text, size_t length) {
    EBB_RESERVE(r->repair->text, r->repair->text.count + length);
    memcpy(r->repair->text.at + r->repair->text.count, text, length);
    r->repair->text.count += length;
}

/* Leaves `old` out of the output, for the caller to append what replaces it. */
static void cut(json_editor *r, span old) {
    append(r, r->copied, (size_t)(old.begin - r->copied));
    r->copied = old.end;
    r->repair->count++;
}

static void escape(json_editor *r, span raw) {
    cut(r, raw);
    for (const char *at = raw.begin; at < raw.end; at++) {
        char code[8];
        if (*at == '"' || *at == '\\' || (unsigned char)*at < ' ')
            append(r, code, (size_t)snprintf(code, sizeof code, "\\u%04x", *at));
        else
            append(r, at, 1);
    }
}

/* The quote with which a line ends, perhaps before a comma or a brace; or NULL. */
static const char *last_quote(span line) {
    while (line.end > line.begin && line.end[-1] && strchr(" \r,}", line.end[-1]))
        line.end--;
    return line.end > line.begin && line.end[-1] == '"' ? line.end - 1 : NULL;
}

/* Where Kineto's own layout puts the closing quote of an unescaped string, given the rest of its
 * line. NULL if it does not copy such a value unescaped. */
static const char *closing_quote(const json_editor *r, span key, span rest) {
    const char *next = NULL;
    if (equals(key, "name") && (next = find(rest, "\"pid\":")))
        return next - rest.begin >= 3 && memcmp(next - 3, "\", ", 3) == 0 ? next - 3 : NULL;
    if (equals(key, "name"))
        return find(rest, "\": ") ? NULL : last_quote(rest);
    if (equals(key, "Call stack")) {
        for (next = rest.begin; next < rest.end; next++)
            if (*next == '"' && ends_member(next + 1, rest.end))
                return next;
        return NULL;
    }
    const char *before = key.begin - 1;
    while (before > r->input.begin && before[-1] == ' ')
        before--;
    bool has_own_line = before == r->input.begin || before[-1] == '\n';
    return has_own_line && (!r->repair->in_events || equals(key, "traceName")) ? last_quote(rest)
                                                                               : NULL;
}

static span key_before(const json_editor *r, const char *colon) {
    span key = {colon - 1, colon - 1};
    while (key.begin > r->input.begin + 1 && key.end - key.begin < MAX_KEY_BYTES &&
           key.begin[-1] != '"')
        key.begin--;
    return key;
}

/* Returns where to go on from. */
static const char *repair_string(json_editor *r, const char *colon, const char *value) {
    const char *end = r->input.end, *after = skip_string(value, end);
    if (after && ends_member(after, end))
        return after;
    const char *line_end = memchr(value, '\n', (size_t)(end - value));
    span rest = {value + 1, line_end ? line_end : end};
    const char *quote = closing_quote(r, key_before(r, colon), rest);
    if (!quote)
        return end; /* the parser stops here */
    escape(r, (span){rest.begin, quote});
    return quote + 1;
}

/* A figure that ebbtide reads is never made up. */
static void repair_number(json_editor *r, const char *colon, const char *value) {
    span old = {value, value}, word = {value + (*value == '-'), r->input.end};
    if (begins_with(word, "inf") || begins_with(word, "nan"))
        old.end = word.begin + 3;
    if ((old.end == value && *value != ',' && *value != '}') || !ends_member(old.end, word.end))
        return;
    span key = key_before(r, colon);
    for (size_t i = 0; i < EBB_KEYS; i++)
        if (equals(key, ebb_profiler_key_names[i]))
            return;
    cut(r, old);
    append(r, "null", 4);
}

static bool ends_key(const json_editor *r, const char *colon) {
    return colon - r->input.begin >= 2 && colon[-1] == '"' &&
           (isalnum((unsigned char)colon[-2]) || colon[-2] == ')' || colon[-2] == '%');
}

const char *ebb_repair_kineto_json(void *context, const char *lines, size_t *count) {
    const char *end = lines + *count;
    json_editor r = {context, {lines, end}, lines};
    r.repair->text.count = 0;
    for (const char *at = lines, *colon; (colon = memchr(at, ':', (size_t)(end - at)));) {
        at = skip_spaces(colon + 1, end);
        if (at == end || isdigit((unsigned char)*at) || !ends_key(&r, colon))
            continue;
        if (*at == '"')
            at = repair_string(&r, colon, at);
        else if (*at == '[')
            r.repair->in_events =
                r.repair->in_events || equals(key_before(&r, colon), "traceEvents");
        else
            repair_number(&r, colon, at);
    }
    if (r.copied == lines)
        return lines;
    append(&r, r.copied, (size_t)(end - r.copied));
    *count = r.repair->text.count;
    return r.repair->text.at;
}
