/* Parsing and formatting sizes, durations and percentages. */
#ifndef EBB_BASE_UNITS_H
#define EBB_BASE_UNITS_H

#include "base/error.h"

#include <stdint.h>

/* "1048576", "20G", "20 GiB" (binary) or "1.5gb" (decimal). */
ebb_status ebb_parse_size(const char *text, uint64_t *bytes, ebb_error *err);

/* "47us", "5s", "2min". */
ebb_status ebb_parse_duration(const char *text, int64_t *ns, ebb_error *err);

/* "25%" gives 0.25. The sign may be left out only from zero. */
ebb_status ebb_parse_percent(const char *text, double *fraction, ebb_error *err);

/* Returned by value, so that several can stand in one printf: ebb_size_text(n).text. */
typedef struct {
    char text[32];
} ebb_text;

ebb_text ebb_size_text(uint64_t bytes);
ebb_text ebb_duration_text(int64_t ns);

#endif
