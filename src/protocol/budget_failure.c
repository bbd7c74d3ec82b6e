#include "protocol/budget_failure.h"

#include <inttypes.h>
#include <stdio.h>

ebb_text ebb_suggested_budget_text(const ebb_budget_failure *f) {
    ebb_text text;
    snprintf(text.text, sizeof text.text, "%" PRIu64 "MiB",
             ebb_divide_up(f->suggested_bytes, EBB_MIB));
    return text;
}

ebb_error ebb_budget_failure_text(const ebb_budget_failure *f) {
    ebb_error text;
    char parts[96] = "";
    if (f->need_bytes > f->request_bytes)
        snprintf(parts, sizeof parts, " (%s of it for a new block)",
                 ebb_size_text(f->request_bytes).text);
    ebb_error_set(&text,
                  "%.*s needs at least %s at once%s, which does not fit in the budget of %s; "
                  "--budget %s would fit it, with room for a somewhat larger op",
                  EBB_NAME_BYTES, f->op[0] ? f->op : "an allocation outside any op",
                  ebb_size_text(f->need_bytes).text, parts, ebb_size_text(f->budget_bytes).text,
                  ebb_suggested_budget_text(f).text);
    return text;
}
