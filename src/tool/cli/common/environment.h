/* Sets environment variables, which is how the command passes options to the library inside the
 * program that it starts. These exit if memory runs out. */
#ifndef EBB_TOOL_CLI_COMMON_ENVIRONMENT_H
#define EBB_TOOL_CLI_COMMON_ENVIRONMENT_H

#include "base/error.h"

void ebb_setenv(const char *name, const char *value);
void ebb_setenv_default(const char *name, const char *value); /* unless it is set already */

/* Makes the path absolute first, since the program may change directory. */
ebb_status ebb_setenv_path(const char *name, const char *path, ebb_error *err);

#endif
