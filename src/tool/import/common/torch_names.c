#include "tool/import/common/torch_names.h"

static bool is_slash(char character) {
    return character == '/' || character == '\\';
}

static bool starts_with(const char *text, const char *end, const char *word) {
    return (size_t)(end - text) >= strlen(word) && memcmp(text, word, strlen(word)) == 0;
}

static bool is_directory(const char *text, const char *end, const char *name) {
    return starts_with(text, end - 1, name) && is_slash(text[strlen(name)]);
}

bool ebb_is_torch_source(const char *path, size_t length) {
    for (const char *at = path, *end = path + length; at < end; at++)
        if ((at == path || is_slash(at[-1])) &&
            (is_directory(at, end, "torch") || is_directory(at, end, "einops") ||
             starts_with(at, end, "torchinductor_") || starts_with(at, end, "<eval_with_key")))
            return true;
    return false;
}
