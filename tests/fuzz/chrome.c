/* Fuzzes the reader of torch.profiler's Chrome traces. */
#include "fuzz.h"
#include "tool/import/common/json_reader.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    ebb_file_reader file = fuzz_file(bytes, count);
    return fuzz_read(&file, 1, ebb_is_json);
}
