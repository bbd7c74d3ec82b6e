/* The thread in a recorded process that serves `ebbtide ctl` requests. */
#ifndef EBB_LIB_RECORDER_CONTROL_SERVER_H
#define EBB_LIB_RECORDER_CONTROL_SERVER_H

/* Call once, after ebb_recorder_start. If it cannot listen it warns, and recording continues. A
 * forked child keeps neither the thread nor the socket. */
void ebb_control_server_start(void);

#endif
