/* Running a helper program to its end. */
#ifndef EBB_BASE_PROCESS_H
#define EBB_BASE_PROCESS_H

/* Runs argv, found on PATH, with the given standard input (or -1 for none) and output. Returns its
 * wait status, or -1 with errno set if it did not start. If the caller's program reaps or ignores
 * children, the status is lost and 0 is returned: check what was written. */
int ebb_run_helper(const char *const *argv, int input, int output);

#endif
