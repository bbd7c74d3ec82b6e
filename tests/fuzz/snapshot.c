/* Fuzzes the reader of PyTorch's memory snapshots. */
#include "fuzz.h"
#include "tool/import/torch_snapshot/pickle.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    ebb_file_reader file = fuzz_file(bytes, count);
    return fuzz_read(&file, 1, ebb_is_pickle);
}
