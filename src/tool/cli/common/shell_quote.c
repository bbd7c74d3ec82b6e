#include "tool/cli/common/shell_quote.h"

#include "base/alloc.h"

#include <string.h>

char *ebb_shell_quote(const char *word) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789%+,-./:=@_";
    if (*word && !word[strspn(word, plain)])
        return ebb_format("%s", word);
    char *quoted = EBB_NEW(char, 4 * strlen(word) + 3), *end = quoted;
    *end++ = '\'';
    for (; *word; word++)
        if (*word == '\'')
            end = stpcpy(end, "'\\''");
        else
            *end++ = *word;
    *end = '\'';
    return quoted;
}

char *ebb_shell_join(char *const *words) {
    char *line = ebb_shell_quote(*words);
    while (*++words) {
        char *word = ebb_shell_quote(*words), *longer = ebb_format("%s %s", line, word);
        free(word);
        free(line);
        line = longer;
    }
    return line;
}
