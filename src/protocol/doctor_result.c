#include "protocol/doctor_result.h"

#include "base/error.h"

#include <stdarg.h>

void ebb_doctor_print(FILE *file, const char *name, const char *state, const char *remedy,
                      const char *format, ...) {
    ebb_error found;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(found.message, sizeof found.message, format, arguments);
    va_end(arguments);
    ebb_make_printable(found.message);
    fprintf(file, "%s\t%s\t%s\t%s\n", name, state, found.message, remedy);
    fflush(file);
}
