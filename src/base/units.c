#include "base/units.h"

#include "base/alloc.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

typedef struct {
    const char *name;
    uint64_t scale;
} unit;

/* Digits are read by hand: strtod follows the locale of the program that we are loaded into. */
static bool parse(const char *text, const unit *units, size_t unit_count, long double *value) {
    long double digits = 0, divisor = 1;
    bool any = false;
    text += strspn(text, " ");
    for (; isdigit((unsigned char)*text); text++, any = true)
        digits = digits * 10 + (*text - '0');
    if (*text == '.')
        for (text++; isdigit((unsigned char)*text); text++, any = true) {
            digits = digits * 10 + (*text - '0');
            divisor *= 10;
        }
    text += strspn(text, " ");
    size_t length = strcspn(text, " ");
    any &= !text[length + strspn(text + length, " ")];
    for (size_t i = 0; any && i < unit_count; i++)
        if (strlen(units[i].name) == length && strncasecmp(text, units[i].name, length) == 0) {
            *value = digits * (long double)units[i].scale / divisor;
            return *value < 0x1p62L;
        }
    return false;
}

ebb_status ebb_parse_size(const char *text, uint64_t *bytes, ebb_error *err) {
    static const unit units[] = {
        {"", 1},
        {"b", 1},
        {"k", 1ULL << 10},
        {"ki", 1ULL << 10},
        {"kib", 1ULL << 10},
        {"kb", 1000},
        {"m", 1ULL << 20},
        {"mi", 1ULL << 20},
        {"mib", 1ULL << 20},
        {"mb", 1000000},
        {"g", 1ULL << 30},
        {"gi", 1ULL << 30},
        {"gib", 1ULL << 30},
        {"gb", 1000000000},
        {"t", 1ULL << 40},
        {"ti", 1ULL << 40},
        {"tib", 1ULL << 40},
        {"tb", 1000000000000},
    };
    long double value;
    if (!parse(text, units, EBB_LENGTH(units), &value))
        return ebb_fail(err, EBB_BAD_INPUT, "'%s' is not a size such as 20GiB or 512MB", text);
    *bytes = (uint64_t)value;
    return EBB_OK;
}

ebb_status ebb_parse_duration(const char *text, int64_t *ns, ebb_error *err) {
    static const unit units[] = {{"ns", 1},       {"us", 1000},      {"\xc2\xb5s", 1000},
                                 {"ms", 1000000}, {"s", 1000000000}, {"min", 60000000000}};
    long double value = 0;
    if (strcmp(text, "0") != 0 && !parse(text, units, EBB_LENGTH(units), &value))
        return ebb_fail(err, EBB_BAD_INPUT, "'%s' is not a duration such as 10us or 5s", text);
    *ns = (int64_t)value;
    return EBB_OK;
}

ebb_status ebb_parse_percent(const char *text, double *fraction, ebb_error *err) {
    static const unit units[] = {{"%", 1}};
    long double value = 0;
    if (strcmp(text, "0") != 0 && !parse(text, units, EBB_LENGTH(units), &value))
        return ebb_fail(err, EBB_BAD_INPUT, "'%s' is not a percentage such as 5%%", text);
    *fraction = (double)(value / 100);
    return EBB_OK;
}

ebb_text ebb_size_text(uint64_t bytes) {
    static const char *const names[] = {"KiB", "MiB", "GiB", "TiB"};
    ebb_text out;
    double value = (double)bytes / 1024;
    size_t i = 0;
    for (; value >= 1024 && i + 1 < EBB_LENGTH(names); i++)
        value /= 1024;
    if (bytes < 1024)
        snprintf(out.text, sizeof out.text, "%" PRIu64 " B", bytes);
    else
        snprintf(out.text, sizeof out.text, "%.*f %s", value < 100 ? 2 : 1, value, names[i]);
    return out;
}

ebb_text ebb_duration_text(int64_t ns) {
    ebb_text out;
    if (ns >= 10000000000)
        snprintf(out.text, sizeof out.text, "%.1f s", (double)ns / 1e9);
    else if (ns >= 1000000)
        snprintf(out.text, sizeof out.text, "%.1f ms", (double)ns / 1e6);
    else
        snprintf(out.text, sizeof out.text, "%.1f us", (double)ns / 1e3);
    return out;
}
