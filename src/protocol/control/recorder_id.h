/* Which recorder a socket leads to. It is the socket's name, so that a recorder is chosen or passed
 * over without being disturbed. */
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

/* Of a file that need not exist, with the links to its directory followed. Release both with free.
 */
char *ebb_absolute_path(const char *path);

uint64_t ebb_recorder_id_hash(const char *text); /* 0 for NULL or an empty text, and for no other */
ebb_recorder_id_text ebb_recorder_id_format(const ebb_recorder_id *badge);

/* From where a descriptor's link in /proc points. False if that is no recorder's socket. */
bool ebb_recorder_id_parse(const char *link, ebb_recorder_id *badge);

/* By EBBTIDE_JOB if `own` has one; else by one `record` command, or one launch of the ranks. */
bool ebb_is_same_job(const ebb_recorder_id *own, const ebb_recorder_id *other);

#endif
