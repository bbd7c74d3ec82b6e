#include "base/path_template.h"

#include "base/alloc.h"
#include "base/rank.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char *next_escape(const char *text) {
    for (; (text = strchr(text, '%')); text++)
        if (text[1] == '%' || isalpha((unsigned char)text[1]))
            return text;
    return NULL;
}

/* 0 for an unknown escape. */
static size_t escape_length(const char *escape) {
    if (escape[1] != 'q')
        return strchr("%hpr", escape[1]) ? 2 : 0;
    const char *end = escape[2] == '{' ? strchr(escape, '}') : NULL;
    return end && end > escape + 3 ? (size_t)(end + 1 - escape) : 0;
}

bool ebb_is_path_template(const char *pattern) {
    return next_escape(pattern);
}

ebb_status ebb_check_path_template(const char *pattern, ebb_error *err) {
    for (const char *at = pattern; (at = next_escape(at)); at += escape_length(at))
        if (!escape_length(at))
            return ebb_fail(err, EBB_BAD_INPUT,
                            "%s: %.2s is not a placeholder; a file name may use %%h, %%p, %%r, "
                            "%%q{VAR} and %%%%",
                            pattern, at);
    return EBB_OK;
}

/* For another process, this is the value that it started with. NULL if the variable is unset or
 * empty. */
static char *getenv_of_process(int pid, const char *name) {
    if (pid == getpid()) {
        const char *value = getenv(name);
        return value && *value ? ebb_format("%s", value) : NULL;
    }
    char *path = ebb_format("/proc/%d/environ", pid), *entry = NULL, *value = NULL;
    FILE *file = fopen(path, "re");
    size_t capacity = 0, length = strlen(name);
    while (file && !value && getdelim(&entry, &capacity, '\0', file) > 0)
        if (strncmp(entry, name, length) == 0 && entry[length] == '=' && entry[length + 1])
            value = ebb_format("%s", entry + length + 1);
    if (file)
        fclose(file);
    free(entry);
    free(path);
    return value;
}

static char *expand_escape(const char *escape, int pid, uint32_t rank, ebb_error *err) {
    switch (escape[1]) {
    case '%':
        return ebb_format("%%");
    case 'h':
        return ebb_format("%s", ebb_own_rank().host);
    case 'p':
        return ebb_format("%d", pid);
    case 'r':
        return ebb_format("%u", rank);
    default:
        break;
    }
    char *name = ebb_format("%.*s", (int)escape_length(escape) - 4, escape + 3);
    char *value = getenv_of_process(pid, name);
    if (!value)
        ebb_error_set(err, "%s is not set in process %d", name, pid);
    free(name);
    return value;
}

char *ebb_expand_path(const char *pattern, ebb_error *err) {
    return ebb_expand_path_for(pattern, getpid(), ebb_own_rank().number, err);
}

char *ebb_expand_path_for(const char *pattern, int pid, uint32_t rank, ebb_error *err) {
    if (ebb_check_path_template(pattern, err) != EBB_OK)
        return NULL;
    char *name = ebb_format("%s", "");
    const char *rest = pattern;
    for (const char *at; name && (at = next_escape(rest)); rest = at + escape_length(at)) {
        char *value = expand_escape(at, pid, rank, err), *start = name;
        name = value ? ebb_format("%s%.*s%s", start, (int)(at - rest), rest, value) : NULL;
        free(start);
        free(value);
    }
    char *path = name ? ebb_format("%s%s", name, rest) : NULL;
    if (!name)
        ebb_error_set(err, "%s: %s", pattern, err->message);
    free(name);
    return path;
}
