/* Fuzzes the readers of CSV traces. */
#include "fuzz.h"
#include "tool/import/csv/trace_csv.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    ebb_file_reader file = fuzz_file(bytes, count);
    return fuzz_read(&file, 1, ebb_is_csv);
}
