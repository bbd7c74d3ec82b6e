/* File names that differ by process. In a template, %h is the host name, %p the pid, %r the rank
 * and %q{VAR} an environment variable. %% stands for %, as does a % that no letter follows. */
#ifndef EBB_BASE_PATH_TEMPLATE_H
#define EBB_BASE_PATH_TEMPLATE_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

bool ebb_is_path_template(const char *pattern);

/* Fails on an unknown escape. */
ebb_status ebb_check_path_template(const char *pattern, ebb_error *err);

/* Expands the template for this process; release with free. NULL if an escape is unknown, or a
 * variable is unset or empty. */
char *ebb_expand_path(const char *pattern, ebb_error *err);

/* The same for another of this user's processes on this host. */
char *ebb_expand_path_for(const char *pattern, int pid, uint32_t rank, ebb_error *err);

#endif
