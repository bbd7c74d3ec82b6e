/* Copies and sets. Each returns as early as the driver's manual allows. */
#include "address_space.h"

enum { CHUNK_BYTES = 1 << 18, DEVICE_BYTES_PER_NS = 1500 };

typedef enum { ANYWHERE, ON_HOST, ON_DEVICE, ON_PEER } side;
typedef enum { ASYNCHRONOUS, SYNCHRONOUS } manner;

static _Alignas(8) unsigned char chunk[CHUNK_BYTES];

static void run_copy(dbl_work *work) {
    const dbl_transfer *copy = &work->transfer;
    for (uint64_t row = 0; row < copy->rows; row++) {
        uint64_t to = copy->to + row * copy->to_pitch, from = copy->from + row * copy->from_pitch;
        if (work->record.from == DBL_PAGEABLE) {
            const void *source =
                work->payload_bytes ? work->payload + row * copy->width : dbl_pointer(from);
            if (work->record.to == DBL_PAGEABLE)
                memmove(dbl_pointer(to), source, copy->width);
            else
                dbl_write(to, source, copy->width);
        } else if (work->record.to == DBL_PAGEABLE) {
            dbl_read(from, dbl_pointer(to), copy->width);
            if (dbl_config.blank_downloads && copy->width >= dbl_config.blank_downloads)
                memset(dbl_pointer(to), 0, copy->width);
        } else if (dbl_config.dry_copies) {
            dbl_read(from, NULL, copy->width);
            dbl_write(to, NULL, copy->width);
        } else {
            for (uint64_t at = 0; at < copy->width; at += CHUNK_BYTES) {
                dbl_read(from + at, chunk, EBB_MIN(copy->width - at, CHUNK_BYTES));
                dbl_write(to + at, chunk, EBB_MIN(copy->width - at, CHUNK_BYTES));
            }
        }
    }
    dbl_count.copied_bytes += work->record.bytes;
}

/* A range that is not pageable must be accessible from end to end when the call is made. */
static CUresult place_of(uint64_t address, uint64_t size, side wanted, dbl_place *place) {
    const dbl_mapping *mapping = dbl_mapping_at(address);
    if (!mapping) {
        *place = DBL_PAGEABLE;
        bool valid = address && wanted < ON_DEVICE;
        valid = valid && !dbl_is_reserved(address) && !dbl_is_in_heap(address);
        return valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    }
    DBL_REQUIRE(wanted != ON_HOST || mapping->memory->device < 0, INVALID_VALUE);
    *place = mapping->memory->device < 0 ? DBL_PINNED : DBL_DEVICE;
    while (mapping && mapping->readable) {
        uint64_t end = mapping->address + mapping->memory->size;
        if (end - address >= size)
            return CUDA_SUCCESS;
        mapping = mapping->origin == DBL_MAPPED ? dbl_mapping_at(end) : NULL;
    }
    return CUDA_ERROR_INVALID_VALUE;
}

/* Only a peer copy can reach a mapping that the stream's device has no access to. */
static CUresult check_access(const dbl_stream *stream, uint64_t address) {
    const dbl_mapping *mapping = dbl_mapping_at(address);
    DBL_REQUIRE(!mapping || mapping->origin != DBL_MAPPED ||
                    mapping->readable >> stream->context->device & 1,
                INVALID_VALUE);
    return CUDA_SUCCESS;
}

static uint64_t duration_ns(uint64_t bytes, bool within_device) {
    if (within_device)
        return dbl_config.latency_ns + bytes / DEVICE_BYTES_PER_NS;
    return dbl_config.latency_ns +
           (uint64_t)((double)bytes * 1e9 / (double)dbl_config.link_bytes_per_s);
}

static CUresult copy_rows(dbl_transfer copy, side to_side, side from_side, CUstream handle,
                          manner how) {
    dbl_stream *stream;
    dbl_place to, from;
    DBL_TRY(dbl_find_stream(handle, &stream));
    if (!copy.width || !copy.rows)
        return CUDA_SUCCESS;
    DBL_TRY(place_of(copy.to, (copy.rows - 1) * copy.to_pitch + copy.width, to_side, &to));
    DBL_TRY(place_of(copy.from, (copy.rows - 1) * copy.from_pitch + copy.width, from_side, &from));
    if (to_side != ON_PEER) {
        DBL_TRY(check_access(stream, copy.to));
        DBL_TRY(check_access(stream, copy.from));
    }
    bool captured = stream->branch.id, stages = from == DBL_PAGEABLE && !captured;
    if (how == SYNCHRONOUS && (stages || captured))
        DBL_TRY(dbl_synchronize(stream));

    uint64_t bytes = copy.width * copy.rows;
    dbl_work *work = dbl_work_new(DBL_COPY, run_copy, stages ? bytes : 0);
    for (uint64_t row = 0; stages && row < copy.rows; row++)
        memcpy(work->payload + row * copy.width, dbl_pointer(copy.from + row * copy.from_pitch),
               copy.width);
    work->transfer = copy;
    work->record.to = to;
    work->record.from = from;
    work->record.bytes = bytes;
    work->duration_ns = duration_ns(bytes, to == DBL_DEVICE && from == DBL_DEVICE);
    DBL_TRY(dbl_submit(stream, work));
    bool waits = how == SYNCHRONOUS ? to != DBL_DEVICE || from == DBL_PINNED
                                    : to == DBL_PAGEABLE && !dbl_config.late_downloads;
    return waits && !captured ? dbl_synchronize(stream) : CUDA_SUCCESS;
}

static dbl_transfer one_row(uint64_t to, uint64_t from, uint64_t size) {
    return (dbl_transfer){.to = to, .from = from, .width = size, .rows = 1};
}

#define COPIES(name, async_name, since, to_type, from_type, to_side, from_side)                    \
    DBL_STREAM_ENTRY(name, _ptds, since, DBL_CONTEXT, (to_type to, from_type from, size_t size),   \
                     (to, from, size)) {                                                           \
        return copy_rows(one_row((uintptr_t)to, (uintptr_t)from, size), to_side, from_side, NULL,  \
                         SYNCHRONOUS);                                                             \
    }                                                                                              \
    DBL_STREAM_ENTRY(async_name, _ptsz, since, DBL_CONTEXT,                                        \
                     (to_type to, from_type from, size_t size, CUstream stream),                   \
                     (to, from, size, stream)) {                                                   \
        return copy_rows(one_row((uintptr_t)to, (uintptr_t)from, size), to_side, from_side,        \
                         stream, ASYNCHRONOUS);                                                    \
    }

COPIES(cuMemcpy, cuMemcpyAsync, 4000, CUdeviceptr, CUdeviceptr, ANYWHERE, ANYWHERE)
COPIES(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, 3020, CUdeviceptr, const void *, ON_DEVICE, ON_HOST)
COPIES(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, 3020, void *, CUdeviceptr, ON_HOST, ON_DEVICE)
COPIES(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, 3020, CUdeviceptr, CUdeviceptr, ON_DEVICE, ON_DEVICE)

static CUresult copy_peer(dbl_transfer copy, CUcontext to, CUcontext from, CUstream stream,
                          manner how) {
    DBL_REQUIRE(dbl_handle_find(DBL_A_CONTEXT, to) && dbl_handle_find(DBL_A_CONTEXT, from),
                INVALID_CONTEXT);
    return copy_rows(copy, ON_PEER, ON_PEER, stream, how);
}

DBL_STREAM_ENTRY(cuMemcpyPeer, _ptds, 4000, DBL_CONTEXT,
                 (CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context,
                  size_t size),
                 (to, to_context, from, from_context, size)) {
    return copy_peer(one_row(to, from, size), to_context, from_context, NULL, SYNCHRONOUS);
}

DBL_STREAM_ENTRY(cuMemcpyPeerAsync, _ptsz, 4000, DBL_CONTEXT,
                 (CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context,
                  size_t size, CUstream stream),
                 (to, to_context, from, from_context, size, stream)) {
    return copy_peer(one_row(to, from, size), to_context, from_context, stream, ASYNCHRONOUS);
}

static CUresult copy_2d(const CUDA_MEMCPY2D *copy, CUstream stream, manner how) {
    DBL_REQUIRE(copy, INVALID_VALUE);
    DBL_REQUIRE(copy->dstMemoryType != CU_MEMORYTYPE_ARRAY, NOT_SUPPORTED);
    DBL_REQUIRE(copy->srcMemoryType != CU_MEMORYTYPE_ARRAY, NOT_SUPPORTED);
    DBL_REQUIRE(copy->Height < 2 || EBB_MIN(copy->dstPitch, copy->srcPitch) >= copy->WidthInBytes,
                INVALID_VALUE);
    bool to_host = copy->dstMemoryType == CU_MEMORYTYPE_HOST;
    bool from_host = copy->srcMemoryType == CU_MEMORYTYPE_HOST;
    uint64_t to = to_host ? (uintptr_t)copy->dstHost : copy->dstDevice;
    uint64_t from = from_host ? (uintptr_t)copy->srcHost : copy->srcDevice;
    dbl_transfer rows = {to + copy->dstY * copy->dstPitch + copy->dstXInBytes,
                         from + copy->srcY * copy->srcPitch + copy->srcXInBytes,
                         copy->dstPitch,
                         copy->srcPitch,
                         copy->WidthInBytes,
                         .rows = copy->Height};
    return copy_rows(rows, ANYWHERE, ANYWHERE, stream, how);
}

DBL_STREAM_ENTRY(cuMemcpy2D_v2, _ptds, 3020, DBL_CONTEXT, (const CUDA_MEMCPY2D *copy), (copy)) {
    return copy_2d(copy, NULL, SYNCHRONOUS);
}

DBL_STREAM_ENTRY(cuMemcpy2DAsync_v2, _ptsz, 3020, DBL_CONTEXT,
                 (const CUDA_MEMCPY2D *copy, CUstream stream), (copy, stream)) {
    return copy_2d(copy, stream, ASYNCHRONOUS);
}

static void run_set(dbl_work *work) {
    const dbl_transfer *set = &work->transfer;
    uint64_t filled = EBB_MIN(set->width, CHUNK_BYTES);
    memcpy(chunk, &work->record.value, set->unit);
    for (uint64_t have = set->unit; have < filled; have *= 2)
        memcpy(chunk + have, chunk, EBB_MIN(have, filled - have));
    for (uint64_t at = 0; at < set->width; at += CHUNK_BYTES)
        dbl_write(set->to + at, chunk, EBB_MIN(set->width - at, CHUNK_BYTES));
}

static CUresult set(uint64_t address, uint32_t value, uint32_t unit, uint64_t count,
                    CUstream handle, manner how) {
    dbl_stream *stream;
    dbl_place place;
    DBL_TRY(dbl_find_stream(handle, &stream));
    if (!count)
        return CUDA_SUCCESS;
    DBL_REQUIRE(address % unit == 0 && count <= UINT64_MAX / unit, INVALID_VALUE);
    DBL_TRY(place_of(address, count * unit, ON_DEVICE, &place));
    dbl_work *work = dbl_work_new(DBL_SET, run_set, 0);
    work->transfer = (dbl_transfer){.to = address, .width = count * unit, .unit = unit};
    work->record.to = place;
    work->record.value = value;
    work->record.bytes = count * unit;
    work->duration_ns = duration_ns(count * unit, place == DBL_DEVICE);
    DBL_TRY(dbl_submit(stream, work));
    return how == SYNCHRONOUS && place == DBL_PINNED ? dbl_synchronize(stream) : CUDA_SUCCESS;
}

#define SETS(name, async_name, type)                                                               \
    DBL_STREAM_ENTRY(name, _ptds, 3020, DBL_CONTEXT, (CUdeviceptr to, type value, size_t count),   \
                     (to, value, count)) {                                                         \
        return set(to, value, sizeof value, count, NULL, SYNCHRONOUS);                             \
    }                                                                                              \
    DBL_STREAM_ENTRY(async_name, _ptsz, 3020, DBL_CONTEXT,                                         \
                     (CUdeviceptr to, type value, size_t count, CUstream stream),                  \
                     (to, value, count, stream)) {                                                 \
        return set(to, value, sizeof value, count, stream, ASYNCHRONOUS);                          \
    }

SETS(cuMemsetD8_v2, cuMemsetD8Async, unsigned char)
SETS(cuMemsetD16_v2, cuMemsetD16Async, unsigned short)
SETS(cuMemsetD32_v2, cuMemsetD32Async, unsigned)
