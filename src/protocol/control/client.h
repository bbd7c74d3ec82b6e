/* Sends a control request to recorders and collects their replies. Used by `ebbtide ctl` and by the
 * library's control API. */
#ifndef EBB_PROTOCOL_CONTROL_CLIENT_H
#define EBB_PROTOCOL_CONTROL_CLIENT_H

#include "protocol/control/message.h"
#include "protocol/control/socket.h"

#define EBB_CTL_TIMEOUT_NS INT64_C(10000000000)

typedef struct {
    ebb_ctl_address address;
    ebb_ctl_request request;
    bool answered;
    ebb_ctl_reply reply;
    ebb_error error; /* why the call failed; else empty */
} ebb_ctl_call;

typedef EBB_VEC(ebb_ctl_call) ebb_ctl_calls;

/* One call for each address. Release with free(calls.at). */
ebb_ctl_calls ebb_ctl_calls_make(const ebb_ctl_addresses *addresses,
                                 const ebb_ctl_request *request);

/* Sends every call that has no error yet before waiting for any, so that ranks act together. A
 * recorder ignores a request that has already timed out. */
void ebb_ctl_calls_run(ebb_ctl_calls *calls, int64_t timeout_ns);

#endif
