#include "tool/report/output/json_writer.h"

#include "base/text.h"
#include "base/yajl_allocator.h"

#include <string.h>

static void print(void *file, const char *text, size_t length) {
    fwrite_unlocked(text, 1, length, file);
}

static void put(yajl_gen json, const char *text) {
    if (text)
        yajl_gen_string(json, (const unsigned char *)text, strlen(text));
}

yajl_gen ebb_json_begin(FILE *file) {
    yajl_gen json = yajl_gen_alloc(EBB_YAJL_ALLOCATOR);
    yajl_gen_config(json, yajl_gen_print_callback, print, file);
    yajl_gen_map_open(json);
    ebb_json_number(json, "version", 1);
    return json;
}

void ebb_json_end(yajl_gen json) {
    yajl_gen_map_close(json);
    yajl_gen_reset(json, "\n");
    yajl_gen_free(json);
}

void ebb_json_object(yajl_gen json, const char *key) {
    put(json, key);
    yajl_gen_map_open(json);
}

void ebb_json_array(yajl_gen json, const char *key) {
    put(json, key);
    yajl_gen_array_open(json);
}

void ebb_json_number(yajl_gen json, const char *key, int64_t value) {
    put(json, key);
    if (value < 0)
        yajl_gen_null(json);
    else
        yajl_gen_integer(json, value);
}

void ebb_json_text(yajl_gen json, const char *key, const char *text) {
    put(json, key);
    if (!text) {
        yajl_gen_null(json);
    } else if (ebb_is_utf8(text)) { /* yajl's own check lets surrogates through */
        put(json, text);
    } else { /* JSON has no way to hold raw bytes */
        char *escaped = ebb_escape_invalid_utf8(text);
        put(json, escaped);
        free(escaped);
    }
}

void ebb_json_flag(yajl_gen json, const char *key, bool value) {
    put(json, key);
    yajl_gen_bool(json, value);
}

void ebb_json_link(yajl_gen json, const ebb_link *link, const char *origin) {
    if (!link->bytes_per_s[EBB_OUT]) {
        ebb_json_text(json, "link", NULL);
        return;
    }
    ebb_json_object(json, "link");
    ebb_json_number(json, "out_bytes_per_s", link->bytes_per_s[EBB_OUT]);
    ebb_json_number(json, "in_bytes_per_s", link->bytes_per_s[EBB_IN]);
    ebb_json_number(json, "duplex_out_bytes_per_s", link->duplex_bytes_per_s[EBB_OUT]);
    ebb_json_number(json, "duplex_in_bytes_per_s", link->duplex_bytes_per_s[EBB_IN]);
    ebb_json_number(json, "latency_ns", link->latency_ns);
    ebb_json_text(json, "origin", origin);
    yajl_gen_map_close(json);
}
