/* One line of `ebbtide doctor`. Its probes run in processes of their own, and write their findings
 * as lines of four fields with tabs between: name, state, what was found, and how to mend it. */
#ifndef EBB_PROTOCOL_DOCTOR_RESULT_H
#define EBB_PROTOCOL_DOCTOR_RESULT_H

#include <stdio.h>

#define EBB_DOCTOR_OK "ok"
#define EBB_DOCTOR_MISSING "missing" /* and ebbtide is of use without it */
#define EBB_DOCTOR_BROKEN "broken"

void ebb_doctor_print(FILE *file, const char *name, const char *state, const char *remedy,
                      const char *format, ...) __attribute__((format(printf, 5, 6)));

/* The library exports this for the command. It is no part of the API. */
__attribute__((visibility("default"))) void ebb_doctor_check_cuda(FILE *file);

#endif
