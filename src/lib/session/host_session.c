#include "lib/session/host_session.h"

ebb_host_session ebb_the_host = {
    .session = {.lock = PTHREAD_MUTEX_INITIALIZER, .device = EBB_HOST_DEVICE}};
_Thread_local ebb_host_thread ebb_the_host_thread __attribute__((tls_model("initial-exec")));
_Thread_local ebb_deferred_signals ebb_the_deferred_signals
    __attribute__((tls_model("initial-exec")));
