/* Writes one JSON document through yajl. Pass a key inside an object, and NULL inside an array. */
#ifndef EBB_TOOL_REPORT_OUTPUT_JSON_WRITER_H
#define EBB_TOOL_REPORT_OUTPUT_JSON_WRITER_H

#include "base/link_speed.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <yajl/yajl_gen.h>

/* Opens the top object and writes its "version". */
yajl_gen ebb_json_begin(FILE *file);
void ebb_json_end(yajl_gen json);

void ebb_json_object(yajl_gen json, const char *key); /* close with yajl_gen_map_close */
void ebb_json_array(yajl_gen json, const char *key);  /* close with yajl_gen_array_close */
void ebb_json_number(yajl_gen json, const char *key, int64_t value);  /* null if negative */
void ebb_json_text(yajl_gen json, const char *key, const char *text); /* null if NULL */
void ebb_json_flag(yajl_gen json, const char *key, bool value);

/* The key "link"; null if its rates are unknown. */
void ebb_json_link(yajl_gen json, const ebb_link *link, const char *origin);

#endif
