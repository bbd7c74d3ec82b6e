/* The thread that answers `ebbtide ctl`. */
#ifndef EBB_LIB_RECORDER_CONTROL_SERVER_H
#define EBB_LIB_RECORDER_CONTROL_SERVER_H

/* Called once, after ebb_recorder_start. If it cannot listen it says so, and recording goes on. A
 * forked child keeps neither the thread nor the socket. */
void ebb_control_server_start(void);

#endif
