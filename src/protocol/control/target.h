/* Which recorders a TARGET names. docs/commands.md has the forms. */
#ifndef EBB_PROTOCOL_CONTROL_TARGET_H
#define EBB_PROTOCOL_CONTROL_TARGET_H

#include "protocol/control/socket.h"

/* Finds them, in order of rank and pid. Ranks and `all` mean those of the caller's job;
 * a caller with no job gets every job's, unless it is a program asking `for_peers`. Fails only on
 * a target that is not well formed. `unmatched` is given the first part that named no recorder,
 * `all` aside; else it is left empty. Release with free(found->at). */
ebb_status ebb_target_find(const char *target, bool for_peers, ebb_ctl_addresses *found,
                           ebb_error *unmatched, ebb_error *err);

#endif
