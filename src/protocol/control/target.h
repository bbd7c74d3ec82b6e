/* Resolves the TARGET of `ebbtide ctl` (all, pids, ranks or a recording's file) to running
 * recorders. */
#ifndef EBB_PROTOCOL_CONTROL_TARGET_H
#define EBB_PROTOCOL_CONTROL_TARGET_H

#include "protocol/control/socket.h"

/* Finds them, ordered by rank and pid. Ranks and `all` refer to the caller's job. A caller with no
 * job gets every job's, unless it is a program asking `for_peers`. Fails only on a malformed
 * target. `unmatched` describes the first item other than `all` that matched no recorder, or is
 * empty. Release with free(found->at). */
ebb_status ebb_target_find(const char *target, bool for_peers, ebb_ctl_addresses *found,
                           ebb_error *unmatched, ebb_error *err);

#endif
