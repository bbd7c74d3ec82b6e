/* The list of PyTorch's view operators, which touch no tensor's data. The adapter does not report
 * them as ops, so they are skipped in a plan made from another tool's trace. The PyTorch adapter
 * includes this file too. */
#ifndef EBB_BASE_VIEW_OPERATORS_H
#define EBB_BASE_VIEW_OPERATORS_H

#include <stdbool.h>
#include <string.h>

static inline bool ebb_is_view_operator(const char *name) {
    static const char *const names[] = {
        "_reshape_alias",   "_unsafe_view", "alias",     "as_strided", "chunk",
        "detach",           "detach_",      "diagonal",  "expand",     "expand_as",
        "lift_fresh",       "mT",           "movedim",   "narrow",     "numpy_T",
        "permute",          "result_type",  "select",    "slice",      "split",
        "split_with_sizes", "squeeze",      "t",         "transpose",  "unbind",
        "unflatten",        "unfold",       "unsqueeze", "view",       "view_as"};
    if (strncmp(name, "aten::", 6) != 0)
        return false;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strcmp(name + 6, names[i]) == 0)
            return true;
    return false;
}

#endif
