#include "base/link_speed.h"

#include "base/alloc.h"
#include "base/numbers.h"
#include "base/units.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

ebb_status ebb_parse_link(const char *text, ebb_link *link, ebb_error *err) {
    /* What pinned copies reach over 16 lanes, which is less than the line rate. */
    static const char *const presets[][2] = {
        {"pcie3", "12GB/s"}, {"pcie4", "25GB/s"}, {"pcie5", "55GB/s"}};
    const char *comma = strchr(text, ',');
    char *rate = ebb_format("%.*s", (int)strcspn(text, ","), text);
    for (size_t i = 0; i < EBB_LENGTH(presets); i++)
        if (strcasecmp(rate, presets[i][0]) == 0) {
            free(rate);
            rate = ebb_format("%s", presets[i][1]);
        }
    char *per = strchr(rate, '/');
    uint64_t bytes = 0;
    int64_t latency_ns = 10000;
    bool valid = per && strcasecmp(per, "/s") == 0;
    if (valid) {
        *per = '\0';
        valid = ebb_parse_size(rate, &bytes, err) == EBB_OK && bytes > 0 &&
                (!comma || ebb_parse_duration(comma + 1, &latency_ns, err) == EBB_OK);
    }
    free(rate);
    if (!valid)
        return ebb_fail(err, EBB_BAD_INPUT,
                        "'%s' is not a link: give pcie3, pcie4, pcie5 or RATE[,LATENCY], as in "
                        "12GB/s,10us",
                        text);
    *link = (ebb_link){{bytes, bytes}, {bytes, bytes}, latency_ns};
    return EBB_OK;
}

void ebb_share_link(ebb_link *link, uint64_t users) {
    for (int direction = EBB_OUT; direction <= EBB_IN; direction++) {
        link->bytes_per_s[direction] = EBB_MAX(link->bytes_per_s[direction] / users, 1);
        link->duplex_bytes_per_s[direction] =
            EBB_MAX(link->duplex_bytes_per_s[direction] / users, 1);
    }
}

ebb_link_description ebb_describe_link(const ebb_link *link) {
    ebb_link_description description;
    snprintf(description.text, sizeof description.text,
             "%.2f GB/s out, %.2f in; both at once %.2f and %.2f; %s latency",
             (double)link->bytes_per_s[EBB_OUT] / 1e9, (double)link->bytes_per_s[EBB_IN] / 1e9,
             (double)link->duplex_bytes_per_s[EBB_OUT] / 1e9,
             (double)link->duplex_bytes_per_s[EBB_IN] / 1e9,
             ebb_duration_text(link->latency_ns).text);
    return description;
}
