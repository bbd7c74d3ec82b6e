/* zlib learns how much it has read by seeking, which a pipe does not allow. So a thread passes the
 * pipe's bytes on through another, and counts them. */
#ifndef EBB_TOOL_IMPORT_COMMON_RELAY_H
#define EBB_TOOL_IMPORT_COMMON_RELAY_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

typedef struct {
    int from, to;
    pthread_t thread;
    _Atomic int64_t passed_bytes; /* ahead of the reader by what a pipe holds, at most */
    _Atomic int error;            /* the errno that ended the input, or 0 */
} ebb_relay;

/* Takes over *fd, and replaces it with the one to read. On failure returns NULL and sets errno. */
ebb_relay *ebb_relay_start(int *fd);

/* Accepts NULL. Close the descriptor that is read first: that is what ends the thread. */
void ebb_relay_stop(ebb_relay *relay);

#endif
