/* What the libFuzzer targets share. */
#ifndef EBB_FUZZ_H
#define EBB_FUZZ_H

#include "tool/import/common/file_reader.h"

#include <stdbool.h>
#include <stdint.h>

enum { FUZZ_KEEP = 0, FUZZ_DROP = -1, FUZZ_FILES = 2 };

/* Reads the files as a command would, and takes each trace as far as its cycle. It drops them
 * unless the first is of the target's kind. */
int fuzz_read(const ebb_file_reader *files, size_t count,
              bool (*is_of_kind)(const ebb_file_reader *));

static inline ebb_file_reader fuzz_file(const uint8_t *bytes, size_t count) {
    return (ebb_file_reader){.bytes = (char *)bytes, .count = count};
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count);

#endif
