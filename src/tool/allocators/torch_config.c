#include "tool/allocators/torch_config.h"

#include "base/alloc.h"

#include <ctype.h>
#include <string.h>

/* A new string without the white space, which PyTorch ignores everywhere. */
static char *strip_spaces(const char *text) {
    char *copy = ebb_format("%s", text ? text : ""), *end = copy;
    for (const char *at = copy; *at; at++)
        if (!isspace((unsigned char)*at))
            *end++ = *at;
    *end = '\0';
    return copy;
}

/* Cuts off the next option, which ends at a comma outside brackets. NULL at the end. */
static char *next_option(char **rest) {
    char *option = *rest, *at = option;
    if (!*at)
        return NULL;
    for (bool inside = false; *at && (inside || *at != ','); at++)
        inside = *at == '[' || (inside && *at != ']');
    *rest = at + (*at != '\0');
    *at = '\0';
    return option;
}

static const char *value_of(const char *option, const char *key) {
    size_t length = strlen(key);
    return strncmp(option, key, length) == 0 && option[length] == ':' ? option + length + 1 : NULL;
}

static void read_size(const char *value, uint64_t min_mebibytes, uint64_t *bytes) {
    uint64_t mebibytes = value ? strtoull(value, NULL, 10) : 0;
    if (mebibytes >= min_mebibytes)
        *bytes = EBB_MIN(mebibytes, UINT64_C(1) << 30) * EBB_MIB;
}

static void read_fraction(const char *value, double *fraction) {
    double given = value ? strtod(value, NULL) : 0;
    if (given > 0 && given < 1)
        *fraction = given;
}

static size_t interval_of(uint64_t mebibytes) {
    size_t power = 63 - (size_t)__builtin_clzll(mebibytes | 1);
    return EBB_MIN(power, EBB_TORCH_INTERVALS - 1);
}

static void set_divisions(ebb_torch_config *config, size_t from, size_t to, const char *value) {
    uint64_t count = strtoull(value, NULL, 10);
    for (size_t i = from; i < to && !(count & (count - 1)); i++)
        config->divisions[i] = count;
}

/* "4", or "[256:1,512:2,>:8]". The first key also covers all below it. */
static void read_divisions(const char *value, ebb_torch_config *config) {
    if (*value != '[') {
        set_divisions(config, 0, EBB_TORCH_INTERVALS, value);
        return;
    }
    size_t last = 0;
    for (const char *at = value, *colon; at && (colon = strchr(at, ':')); at = strchr(colon, ',')) {
        if (at[1] == '>') {
            set_divisions(config, last + 1, EBB_TORCH_INTERVALS, colon + 1);
        } else {
            last = interval_of(strtoull(at + 1, NULL, 10));
            set_divisions(config, at == value ? 0 : last, last + 1, colon + 1);
        }
    }
}

ebb_torch_config ebb_torch_config_parse(const char *text) {
    ebb_torch_config config = {UINT64_MAX, .large_segment_bytes = 20 * EBB_MIB, .fraction = 1};
    char *copy = strip_spaces(text), *rest = copy;
    for (const char *option, *value; (option = next_option(&rest));) {
        read_size(value_of(option, "max_split_size_mb"), 11, &config.max_split_bytes);
        read_size(value_of(option, "max_non_split_rounding_mb"), 11, &config.max_slack_bytes);
        read_size(value_of(option, "large_segment_size_mb"), 11, &config.large_segment_bytes);
        read_fraction(value_of(option, "garbage_collection_threshold"), &config.collect_above);
        read_fraction(value_of(option, "per_process_memory_fraction"), &config.fraction);
        if ((value = value_of(option, "roundup_power2_divisions")))
            read_divisions(value, &config);
        if ((value = value_of(option, "expandable_segments")))
            config.expandable = strcmp(value, "True") == 0;
    }
    free(copy);
    config.max_slack_bytes = EBB_MAX(config.max_slack_bytes, config.large_segment_bytes);
    if (config.max_split_bytes < config.large_segment_bytes)
        config.max_split_bytes = UINT64_MAX;
    return config;
}

static bool is_kept(const char *option, const char *const *keys) {
    for (; *keys; keys++)
        if (value_of(option, *keys))
            return false;
    for (const char *at = option; *at; at++)
        if ((unsigned char)*at > 127 || (!isalnum((unsigned char)*at) && !strchr("_.:,[]>", *at)))
            return false;
    return *option;
}

char *ebb_torch_config_without(const char *text, const char *const *keys) {
    char *copy = strip_spaces(text), *rest = copy, *kept = EBB_NEW(char, strlen(copy) + 1),
         *end = kept;
    for (const char *option; (option = next_option(&rest));)
        if (is_kept(option, keys))
            end = stpcpy(stpcpy(end, end == kept ? "" : ","), option);
    free(copy);
    return kept;
}

uint64_t ebb_torch_block_bytes(const ebb_torch_config *config, uint64_t request_bytes) {
    uint64_t divisions = config->divisions[interval_of(request_bytes / EBB_MIB)];
    uint64_t unit = EBB_TORCH_UNIT_BYTES;
    if (divisions > 1 && request_bytes / unit >= divisions)
        unit = (UINT64_C(1) << (63 - __builtin_clzll(request_bytes))) / divisions;
    return (request_bytes + unit - 1) & ~(unit - 1);
}

uint64_t ebb_torch_segment_bytes(const ebb_torch_config *config, uint64_t block_bytes) {
    if (block_bytes <= EBB_TORCH_SMALL_BYTES)
        return EBB_TORCH_SMALL_SEGMENT_BYTES;
    return block_bytes < 10 * EBB_MIB ? config->large_segment_bytes
                                      : ebb_round_up(block_bytes, 2 * EBB_MIB);
}
