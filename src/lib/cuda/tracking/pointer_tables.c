#include "lib/cuda/tracking/pointer_tables.h"

#include "base/btree.h"
#include "lib/cuda/device/block_lookup.h"
#include "lib/cuda/tracking/escaped_blocks.h"

#include <string.h>

enum { MOST_TABLE_BYTES = 256 << 10 }; /* that are searched for addresses */

/* Each uploaded pointer, until its location is freed or overwritten by another upload. A table may
 * point to another GPU, so all GPUs share this. No other lock is taken under this one. */
static struct {
    pthread_mutex_t lock;
    ebb_tree by_place, by_target; /* (place, target) and (target, place) */
    _Atomic size_t count;
} uploaded = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void forget_locked(uint64_t place, uint64_t size_bytes) {
    ebb_pair found;
    while (ebb_tree_ceiling(&uploaded.by_place, (ebb_pair){place, 0}, &found) &&
           found.first - place < size_bytes) {
        ebb_tree_remove(&uploaded.by_place, found);
        ebb_tree_remove(&uploaded.by_target, (ebb_pair){found.second, found.first});
        uploaded.count--;
    }
}

static void forget(uint64_t place, uint64_t size_bytes) {
    if (!uploaded.count)
        return;
    pthread_mutex_lock(&uploaded.lock);
    forget_locked(place, size_bytes);
    pthread_mutex_unlock(&uploaded.lock);
}

static void remember(uint64_t place, uint64_t target) {
    pthread_mutex_lock(&uploaded.lock);
    forget_locked(place, 1); /* another thread may be uploading there too */
    ebb_tree_insert(&uploaded.by_place, (ebb_pair){place, target});
    ebb_tree_insert(&uploaded.by_target, (ebb_pair){target, place});
    uploaded.count++;
    pthread_mutex_unlock(&uploaded.lock);
}

void ebb_tables_note_alloc(ebb_gpu *g, ebb_gpu_block *block) {
    if (!uploaded.count)
        return;
    ebb_pair found;
    pthread_mutex_lock(&uploaded.lock);
    bool listed = ebb_tree_ceiling(&uploaded.by_target, (ebb_pair){block->address, 0}, &found) &&
                  found.first - block->address < block->size_bytes;
    pthread_mutex_unlock(&uploaded.lock);
    if (listed)
        ebb_escape_block(g, block);
}

void ebb_tables_note_free(const ebb_gpu_block *block) {
    forget(block->address, block->size_bytes);
}

static uint64_t word_at(uint64_t address) {
    uint64_t word;
    memcpy(&word, (const void *)(uintptr_t)address, sizeof word);
    return word;
}

typedef struct {
    unsigned type; /* a CUmemorytype, or 0 for pageable memory */
    CUdeviceptr start;
    size_t size_bytes;
    void *on_host; /* NULL for a handle in host memory that is mapped only for GPUs */
} memory_range;

static bool find_range(uint64_t address, memory_range *range) {
    CUpointer_attribute asked[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CU_POINTER_ATTRIBUTE_RANGE_SIZE, CU_POINTER_ATTRIBUTE_HOST_POINTER};
    void *answers[] = {&range->type, &range->start, &range->size_bytes, (void *)&range->on_host};
    *range = (memory_range){0};
    return EBB_CU(cuPointerGetAttributes, EBB_LENGTH(asked), asked, answers, address);
}

static bool is_pinned(const memory_range *range) {
    return range->type == CU_MEMORYTYPE_HOST && range->on_host;
}

/* The driver reports an evicted page of ours as host memory, but the host cannot read it. */
static bool is_runtime_address(uint64_t address) {
    EBB_EACH_GPU (g, ebb_gpus_with_runtime())
        if (address - g->vmm.base < g->backend.reserved_bytes)
            return true;
    return false;
}

/* One end of a copy. */
typedef struct {
    uint64_t address, row_bytes, layer_bytes; /* the last two are strides */
} side;

static void search_row(uint64_t destination, uint64_t source, size_t size_bytes) {
    uint64_t end = ebb_the_cuda.bounds.end, lowest = ebb_the_cuda.bounds.lowest;
    forget(destination, size_bytes);
    for (size_t at = 0; at + sizeof source <= size_bytes; at += sizeof source) {
        uint64_t word = word_at(source + at);
        if (word - lowest < end - lowest && ebb_escape_address(word))
            remember(destination + at, word);
    }
}

static CUresult search(side to, side from, CUextent3D size) {
    if (!ebb_the_cuda.bounds.end || !from.address || size.width < sizeof(uint64_t) ||
        !size.height || !size.depth || size.width > MOST_TABLE_BYTES / size.height / size.depth ||
        is_runtime_address(from.address))
        return CUDA_SUCCESS;
    memory_range range;
    if (!find_range(from.address, &range))
        return ebb_driver_last().result;
    if (range.type && !is_pinned(&range))
        return CUDA_SUCCESS;
    uint64_t source = range.type ? (uintptr_t)range.on_host : from.address;
    for (size_t z = 0; z < size.depth; z++)
        for (size_t y = 0; y < size.height; y++)
            search_row(to.address + z * to.layer_bytes + y * to.row_bytes,
                       source + z * from.layer_bytes + y * from.row_bytes, size.width);
    return CUDA_SUCCESS;
}

CUresult ebb_tables_note_copy(uint64_t destination, uint64_t source, size_t size_bytes) {
    return search((side){destination, 0, 0}, (side){source, 0, 0}, (CUextent3D){size_bytes, 1, 1});
}

static side side_at(uint64_t base, size_t pitch_bytes, size_t height, CUoffset3D at) {
    return (side){base + (at.z * height + at.y) * pitch_bytes + at.x, pitch_bytes,
                  height * pitch_bytes};
}

CUresult ebb_tables_note_copy_3d(const CUDA_MEMCPY3D *c) {
    bool from_host = c->srcMemoryType == CU_MEMORYTYPE_HOST;
    if ((!from_host && c->srcMemoryType != CU_MEMORYTYPE_UNIFIED) ||
        c->dstMemoryType == CU_MEMORYTYPE_HOST || c->dstMemoryType == CU_MEMORYTYPE_ARRAY)
        return CUDA_SUCCESS;
    return search(side_at(c->dstDevice, c->dstPitch, c->dstHeight,
                          (CUoffset3D){c->dstXInBytes, c->dstY, c->dstZ}),
                  side_at(from_host ? (uintptr_t)c->srcHost : c->srcDevice, c->srcPitch,
                          c->srcHeight, (CUoffset3D){c->srcXInBytes, c->srcY, c->srcZ}),
                  (CUextent3D){c->WidthInBytes, c->Height, c->Depth});
}

CUresult ebb_tables_note_copy_2d(const CUDA_MEMCPY2D *c) {
    return ebb_tables_note_copy_3d(&(CUDA_MEMCPY3D){.srcXInBytes = c->srcXInBytes,
                                                    .srcY = c->srcY,
                                                    .srcMemoryType = c->srcMemoryType,
                                                    .srcHost = c->srcHost,
                                                    .srcDevice = c->srcDevice,
                                                    .srcPitch = c->srcPitch,
                                                    .dstXInBytes = c->dstXInBytes,
                                                    .dstY = c->dstY,
                                                    .dstMemoryType = c->dstMemoryType,
                                                    .dstDevice = c->dstDevice,
                                                    .dstPitch = c->dstPitch,
                                                    .WidthInBytes = c->WidthInBytes,
                                                    .Height = c->Height,
                                                    .Depth = 1});
}

/* A length or height of 0 means that it is packed. */
static side side_of(const CUmemcpy3DOperand *operand, CUextent3D size) {
    size_t length = operand->op.ptr.rowLength, height = operand->op.ptr.layerHeight;
    return side_at(operand->op.ptr.ptr, length ? length : size.width, height ? height : size.height,
                   (CUoffset3D){0});
}

CUresult ebb_tables_note_batched_3d(const CUDA_MEMCPY3D_BATCH_OP *c) {
    if (c->src.type != CU_MEMCPY_OPERAND_TYPE_POINTER ||
        c->dst.type != CU_MEMCPY_OPERAND_TYPE_POINTER)
        return CUDA_SUCCESS;
    return search(side_of(&c->dst, c->extent), side_of(&c->src, c->extent), c->extent);
}

void ebb_note_pinned(uint64_t address, uint64_t size_bytes) {
    ebb_address_bounds_extend(&ebb_the_cuda.pinned, address, size_bytes);
}

static void search_pinned(ebb_gpu *g, uint64_t table, const memory_range *range) {
    uint64_t end = EBB_MIN(range->start + range->size_bytes, table + MOST_TABLE_BYTES);
    for (uint64_t at = ebb_round_up(table, sizeof at); at + sizeof at <= end; at += sizeof at) {
        ebb_gpu_block *block = ebb_gpu_find(g, word_at((uintptr_t)range->on_host + (at - table)));
        if (block)
            ebb_escape_block(g, block);
    }
}

bool ebb_tables_search_pinned(ebb_gpu *g, const ebb_gpu_thread *t) {
    for (size_t i = 0; ebb_the_cuda.pinned.end && i < t->candidates.count; i++) {
        uint64_t address = t->candidates.at[i].address;
        memory_range range;
        if (!ebb_address_bounds_contain(&ebb_the_cuda.pinned, address) ||
            is_runtime_address(address) || ebb_gpu_find(g, address))
            continue;
        if (!find_range(address, &range))
            return false;
        if (is_pinned(&range))
            search_pinned(g, address, &range);
    }
    return true;
}
