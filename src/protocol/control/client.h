/* Putting a request to recorders. */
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
    ebb_error error; /* why it did not answer or obey; else empty */
} ebb_ctl_call;

typedef EBB_VEC(ebb_ctl_call) ebb_ctl_calls;

/* One for each address. Release with free(errands.at). */
ebb_ctl_calls ebb_ctl_calls_make(const ebb_ctl_addresses *addresses,
                                 const ebb_ctl_request *request);

/* Sends every request that has no fault yet before it waits for any, so that ranks obey together.
 * A recorder that comes to a request after we have given up ignores it. */
void ebb_ctl_calls_run(ebb_ctl_calls *errands, int64_t patience_ns);

#endif
