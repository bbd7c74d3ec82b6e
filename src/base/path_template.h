/* Names of files that differ by process. %h is the host's name, %p the pid, %r the rank, %q{VAR} a
 * variable of the environment, and %% is %. So is a % that no letter follows. */
#ifndef EBB_BASE_PATH_TEMPLATE_H
#define EBB_BASE_PATH_TEMPLATE_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

bool ebb_is_path_template(const char *pattern);

/* Fails on an unknown escape. */
ebb_status ebb_check_path_template(const char *pattern, ebb_error *err);

/* For this process; release with free. NULL if an escape is unknown, or a variable is unset or
 * empty. */
char *ebb_expand_path(const char *pattern, ebb_error *err);

/* The same for any process of this user's on this host. */
char *ebb_expand_path_for(const char *pattern, int pid, uint32_t rank, ebb_error *err);

#endif
