/* Identifies a recorder by its process, rank, output file and job. The id is encoded in the name of
 * its control socket, so a client can select recorders without connecting to them. */
#ifndef EBB_PROTOCOL_CONTROL_RECORDER_ID_H
#define EBB_PROTOCOL_CONTROL_RECORDER_ID_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int64_t pid, rank;                   /* the rank is -1 without a launcher */
    uint64_t output, spool, job, launch; /* hashes; 0 for none */
} ebb_recorder_id;

typedef struct {
    char text[96];
} ebb_recorder_id_text;

/* This process's, from its environment. */
ebb_recorder_id ebb_own_recorder_id(void);

/* The file that this process is recorded in, as an absolute path; empty if there is none. */
char *ebb_own_output_path(void);

/* The absolute path of a file that need not exist, with symbolic links in its directory resolved.
 * Release both results with free. */
char *ebb_absolute_path(const char *path);

uint64_t ebb_recorder_id_hash(const char *text); /* 0 for NULL or an empty text, and for no other */
ebb_recorder_id_text ebb_recorder_id_format(const ebb_recorder_id *id);

/* Parses the target of a /proc/PID/fd link. False if it is not a recorder's socket. */
bool ebb_recorder_id_parse(const char *link, ebb_recorder_id *id);

/* Compares EBBTIDE_JOB if `own` has one; else the `record` command, or the launch of the ranks. */
bool ebb_is_same_job(const ebb_recorder_id *own, const ebb_recorder_id *other);

#endif
