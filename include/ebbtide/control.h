/* Controlling recording from inside a program, as `ebbtide ctl` does. docs/api.md has the details.
 *
 * A target is NULL or "self" for this process, "all" for its job's recorders on this machine,
 * "peers" for those but itself, or any TARGET of the command. A program that is not being recorded
 * has no recorder and no job, so these calls reach nobody and succeed.
 *
 * Each returns when every recorder has obeyed. Every function may be called from any thread, and
 * none from a signal handler. */
#ifndef EBBTIDE_CONTROL_H
#define EBBTIDE_CONTROL_H

#include "ebbtide.h"

#ifdef __cplusplus
extern "C" {
#endif

/* These return how many recorders they changed, or -1 on failure, when some may still have obeyed.
 * One whose recording is over is left as it is. */
EBB_API int ebb_ctl_pause(const char *target);
EBB_API int ebb_ctl_resume(const char *target);

/* The settings are separated by spaces, as in "pause-at=100 resume-at=+500". */
EBB_API int ebb_ctl_set(const char *target, const char *settings);

/* These run the command, and return the document that it prints with --json, or NULL on failure.
 * Release it with free. A dump with no path goes beside the recording. */
EBB_API char *ebb_ctl_status(const char *target);
EBB_API char *ebb_ctl_stats(const char *target, int reset);
EBB_API char *ebb_ctl_dump(const char *target, const char *path, int overwrite);

/* Why this thread's last call failed. Valid until its next. */
EBB_API const char *ebb_ctl_error(void);

#ifdef __cplusplus
}
#endif

#endif
