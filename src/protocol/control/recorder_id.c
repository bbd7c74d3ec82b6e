#include "protocol/control/recorder_id.h"

#include "base/alloc.h"
#include "base/numbers.h"
#include "base/path_template.h"
#include "base/rank.h"
#include "base/text.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define PREFIX "ebbtide"

enum { FIELDS = 6, HASH_SHIFT = 16 /* so that an id fits in a socket's path */ };

uint64_t ebb_recorder_id_hash(const char *text) {
    return text && *text ? ebb_hash_text(text, PATH_MAX) >> HASH_SHIFT | 1 : 0;
}

char *ebb_absolute_path(const char *path) {
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    char *given = ebb_format("%.*s.", (int)(name - path), path), *directory = ebb_real_path(given);
    char *absolute = directory ? ebb_format("%s/%s", directory[1] ? directory : "", name)
                               : ebb_format("%s", path);
    free(directory);
    free(given);
    return absolute;
}

char *ebb_own_output_path(void) {
    const char *pattern = getenv("EBBTIDE_OUTPUT"), *base = getenv("EBBTIDE_OUTPUT_BASE");
    const char *spool = getenv("EBBTIDE_SPOOL"), *suffix = spool ? strrchr(spool, '.') : NULL;
    if (!pattern || !base)
        return ebb_format("%.*s", suffix ? (int)(suffix - spool) : 0, suffix ? spool : "");
    char *name = ebb_expand_path(pattern, &(ebb_error){0});
    if (!name)
        return ebb_format("%s", "");
    char *path = ebb_format("%s/%s", *name == '/' ? "" : base, name);
    char *absolute = ebb_absolute_path(path);
    free(path);
    free(name);
    return absolute;
}

/* A hash that all ranks of one launch share, for when each has its own `record` command. */
static uint64_t own_launch(void) {
    static const char *const pairs[][2] = {{"MASTER_ADDR", "MASTER_PORT"},
                                           {"PMIX_NAMESPACE", "PMIX_NAMESPACE"},
                                           {"SLURM_JOB_ID", "SLURM_STEP_ID"}};
    for (size_t i = 0; i < EBB_LENGTH(pairs); i++) {
        uint64_t first = ebb_recorder_id_hash(getenv(pairs[i][0]));
        uint64_t second = ebb_recorder_id_hash(getenv(pairs[i][1]));
        if (first && second)
            return ebb_mix(ebb_rolling_hash(first, second)) >> HASH_SHIFT | 1;
    }
    return 0;
}

ebb_recorder_id ebb_own_recorder_id(void) {
    ebb_rank rank = ebb_own_rank();
    char *output = ebb_own_output_path();
    ebb_recorder_id id = {getpid(),
                          rank.known ? (int64_t)rank.number : -1,
                          ebb_recorder_id_hash(output),
                          ebb_recorder_id_hash(getenv("EBBTIDE_SPOOL")),
                          ebb_recorder_id_hash(getenv("EBBTIDE_JOB")),
                          rank.known ? own_launch() : 0};
    free(output);
    return id;
}

ebb_recorder_id_text ebb_recorder_id_format(const ebb_recorder_id *id) {
    ebb_recorder_id_text out;
    snprintf(out.text, sizeof out.text,
             PREFIX ".%" PRIx64 ".%" PRIx64 ".%" PRIx64 ".%" PRIx64 ".%" PRIx64 ".%" PRIx64,
             id->pid, id->rank + 1, id->output, id->spool, id->job, id->launch);
    return out;
}

bool ebb_recorder_id_parse(const char *link, ebb_recorder_id *id) {
    char *at = strrchr(link, '/');
    if (!at || !ebb_has_prefix(++at, PREFIX))
        return false;
    at += strlen(PREFIX);
    uint64_t fields[FIELDS];
    for (size_t i = 0; i < FIELDS; i++) {
        if (*at != '.')
            return false;
        fields[i] = strtoull(at + 1, &at, 16);
    }
    *id = (ebb_recorder_id){
        (int64_t)fields[0], (int64_t)(fields[1] - 1), fields[2], fields[3], fields[4], fields[5]};
    return strcmp(at, " (deleted)") == 0;
}

bool ebb_is_same_job(const ebb_recorder_id *own, const ebb_recorder_id *other) {
    if (own->job)
        return own->job == other->job;
    return own->spool &&
           (own->spool == other->spool || (own->launch && own->launch == other->launch));
}
