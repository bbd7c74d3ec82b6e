/* Repairs the invalid JSON that Kineto, the exporter behind export_chrome_trace, is known to write:
 * names and metadata that it copies without escaping, and values that it leaves out or prints as
 * inf or nan. Valid JSON is never changed, and any other damage is left for the parser to refuse.
 */
#ifndef EBB_TOOL_IMPORT_TORCH_PROFILER_JSON_REPAIR_H
#define EBB_TOOL_IMPORT_TORCH_PROFILER_JSON_REPAIR_H

#include "base/alloc.h"
#include "tool/import/common/file_reader.h"

/* All zeros is the start of a file. Release `text.at` with free. */
typedef struct {
    uint64_t count; /* of the values repaired so far */
    bool in_events; /* past the metadata at the top of the file */
    EBB_VEC(char) text;
} ebb_json_repair;

/* Whether the first buffer has the key with which Kineto begins every file. */
bool ebb_is_from_kineto(const ebb_file_reader *file);

/* An ebb_json_filter, whose context is an ebb_json_repair. */
const char *ebb_repair_kineto_json(void *context, const char *lines, size_t *count);

#endif
