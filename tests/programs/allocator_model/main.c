/* Shows the tests what the model of PyTorch's allocator does, in more detail than a report gives.
 * Its arguments are one of:
 *   calls SETTINGS ROOM ALLOWED DEVICE BY_AGE   answers calls, one a line
 *   replay SNAPSHOT DEVICE               each new block's address, as recorded and as
 *                                        modelled, and the bytes that it held
 *   advise SNAPSHOT LIMIT                gives the advice, as JSON */
#include "tool/allocators/torch_advice.h"
#include "tool/allocators/torch_caching.h"
#include "tool/allocators/torch_replay.h"
#include "tool/import/input.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static uint64_t next_number(char **text) {
    return strtoull(*text, text, 10);
}

/* "a BLOCK BYTES STREAM POOL SEGMENT", "f BLOCK" or "e". */
static void answer_calls(char **words) {
    ebb_cache cache = {ebb_torch_config_parse(words[0]), next_number(&words[1]),
                       next_number(&words[2]), .device_bytes = next_number(&words[3]),
                       .chunks.by_age = next_number(&words[4])};
    ebb_map chunks = {0};
    for (char line[200]; fgets(line, sizeof line, stdin);) {
        char *rest = line + 1;
        uint64_t block = next_number(&rest), size_bytes = next_number(&rest);
        ebb_cache_owner owner = {.stream = (uint32_t)next_number(&rest)};
        owner.private_pool = (uint16_t)next_number(&rest);
        uint32_t chunk = 0;
        if (*line == 'a')
            ebb_map_put(&chunks, block,
                        chunk = ebb_cache_alloc(&cache, owner, size_bytes, next_number(&rest)));
        else if (*line == 'e')
            ebb_cache_empty(&cache, 0);
        else if (*line == 'f' && ebb_map_get(&chunks, block))
            ebb_cache_dealloc(&cache, ebb_map_take(&chunks, block));
        printf("%" PRIu64 " %" PRIu64 " %" PRIu64 "\n",
               chunk ? cache.chunks.all.at[chunk].address + cache.chunks.all.at[chunk].shift : 0,
               cache.allocated_bytes, cache.reserved_bytes);
    }
    ebb_map_free(&chunks);
    ebb_cache_free(&cache);
}

/* The model is not shown how large the new segments were. */
static void replay(ebb_trace *trace) {
    ebb_allocator_history *history = &trace->history;
    for (size_t i = history->initial_changes; i < history->changes.count; i++)
        if (history->changes.at[i].kind == EBB_POOL_RESERVE && !history->changes.at[i].private_pool)
            history->changes.at[i].size_bytes = 1;
    uint64_t *addresses = EBB_NEW(uint64_t, trace->blocks.count);
    ebb_torch_run run = ebb_torch_as_recorded(trace);
    run.addresses = addresses;
    ebb_torch_replay(&run);
    for (size_t i = history->initial_blocks; i < trace->blocks.count; i++)
        printf("%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", history->locations.at[i].address,
               addresses[i], history->locations.at[i].held_bytes);
    free(addresses);
}

static void advise(const ebb_trace *trace, uint64_t limit_bytes) {
    ebb_advice advice;
    ebb_advise(trace, limit_bytes, INT64_MAX, &advice);
    printf("{\"limit\": %" PRIu64 ", \"load\": %" PRIu64 ", \"best\": %td, \"settings\": [",
           advice.limit_bytes, advice.load_bytes,
           advice.best ? advice.best - advice.settings.at : -1);
    EBB_EACH (setting, advice.settings)
        printf("%s\n{\"text\": \"%s\", \"reserved\": %" PRIu64 ", \"least\": %" PRIu64
               ", \"fits\": %d, \"clear\": %d, \"flushes\": %zu}",
               setting == advice.settings.at ? "" : ",", setting->text, setting->reserved_bytes,
               setting->min_capacity_bytes, setting->fits, setting->fits_with_margin,
               setting->flushes);
    puts("]}");
    ebb_advice_free(&advice);
}

int main(int count, char **words) {
    if (count == 7 && strcmp(words[1], "calls") == 0) {
        answer_calls(words + 2);
        return 0;
    }
    if (count != 4)
        return 2;
    bool replays = strcmp(words[1], "replay") == 0;
    uint64_t number = next_number(&words[3]);
    ebb_trace_filter pick = {.memory = replays ? EBB_FILTER_GPU : EBB_FILTER_ANY,
                             .ordinal = (int64_t)number};
    ebb_traces traces = {0};
    ebb_error err;
    ebb_status status = ebb_input_traces((const char *[]){words[2]}, 1, pick, &traces, &err);
    if (status != EBB_OK)
        ebb_log("%s", err.message);
    else if (replays)
        replay(traces.at);
    else
        advise(traces.at, number);
    ebb_traces_free(&traces);
    return status != EBB_OK;
}
