/* Fuzzes the merge of profiler files. An input is an execution trace and its profiler trace, with a
 * zero byte between them. */
#include "fuzz.h"
#include "tool/import/common/json_reader.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    const uint8_t *zero = memchr(bytes, 0, count);
    if (!zero)
        return FUZZ_DROP;
    size_t first = (size_t)(zero - bytes);
    ebb_file_reader files[] = {fuzz_file(bytes, first), fuzz_file(zero + 1, count - first - 1)};
    return fuzz_read(files, FUZZ_FILES, ebb_is_json);
}
