/* cuStreamWaitValue32 and cuStreamWriteValue32. */
#include "address_space.h"

typedef struct {
    CUdeviceptr address;
    uint32_t value;
    unsigned flags;
} word_operation;

/* If its memory was unmapped it is ready, and faults when it runs. */
static int has_arrived(const void *payload) {
    const word_operation *wait = payload;
    const dbl_mapping *mapping = dbl_mapping_at(wait->address);
    uint32_t word;
    if (!mapping)
        return true;
    dbl_peek(mapping, wait->address - mapping->address, &word, sizeof word);
    switch (wait->flags) {
    case CU_STREAM_WAIT_VALUE_GEQ:
        return (int32_t)(word - wait->value) >= 0;
    case CU_STREAM_WAIT_VALUE_EQ:
        return word == wait->value;
    case CU_STREAM_WAIT_VALUE_AND:
        return (word & wait->value) != 0;
    default:
        return ~(word | wait->value) != 0;
    }
}

static void run_wait(dbl_work *work) {
    dbl_touch(((const word_operation *)work->payload)->address);
}

static void run_write(dbl_work *work) {
    const word_operation *write = (const word_operation *)work->payload;
    dbl_write(write->address, &write->value, sizeof write->value);
}

static CUresult submit(CUstream handle, word_operation operation, bool waits) {
    dbl_stream *stream;
    DBL_TRY(dbl_find_stream(handle, &stream));
    DBL_REQUIRE(operation.address % 4 == 0 && dbl_mapping_at(operation.address), INVALID_VALUE);
    dbl_work *work = dbl_work_new(DBL_WORD, waits ? run_wait : run_write, sizeof operation);
    memcpy(work->payload, &operation, sizeof operation);
    work->is_ready = waits ? has_arrived : NULL;
    return dbl_submit(stream, work);
}

DBL_STREAM_ENTRY(cuStreamWaitValue32_v2, _ptsz, 11070, DBL_CONTEXT,
                 (CUstream stream, CUdeviceptr address, cuuint32_t value, unsigned flags),
                 (stream, address, value, flags)) {
    DBL_REQUIRE(flags <= CU_STREAM_WAIT_VALUE_NOR, NOT_SUPPORTED);
    return submit(stream, (word_operation){address, value, flags}, true);
}

DBL_STREAM_ENTRY(cuStreamWriteValue32_v2, _ptsz, 11070, DBL_CONTEXT,
                 (CUstream stream, CUdeviceptr address, cuuint32_t value, unsigned flags),
                 (stream, address, value, flags)) {
    DBL_REQUIRE(flags <= CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER, INVALID_VALUE);
    return submit(stream, (word_operation){address, value, flags}, false);
}
