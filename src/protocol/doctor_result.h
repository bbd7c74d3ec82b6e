/* One line of `ebbtide doctor`'s output. Its checks run in subprocesses, and write each result as a
 * line of four tab-separated fields: name, state, what was found, and how to fix it. */
#ifndef EBB_PROTOCOL_DOCTOR_RESULT_H
#define EBB_PROTOCOL_DOCTOR_RESULT_H

#include <stdio.h>

#define EBB_DOCTOR_OK "ok"
#define EBB_DOCTOR_MISSING "missing" /* optional, so ebbtide works without it */
#define EBB_DOCTOR_BROKEN "broken"

void ebb_doctor_print(FILE *file, const char *name, const char *state, const char *remedy,
                      const char *format, ...) __attribute__((format(printf, 5, 6)));

/* The library exports this for the command. It is not part of the public API. */
__attribute__((visibility("default"))) void ebb_doctor_check_cuda(FILE *file);

#endif
