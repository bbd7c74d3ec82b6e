/* Reads a process's numeric fields from /proc/PID/status. */
#ifndef EBB_PROTOCOL_CONTROL_PROC_STATUS_H
#define EBB_PROTOCOL_CONTROL_PROC_STATUS_H

#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>

/* The last number on the line that begins with `label`, such as "PPid:\t". The label must include
 * the tab. Returns 0 if the process or the line is missing. */
static inline int ebb_proc_status_number(int pid, const char *label) {
    char path[48], line[512];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    int number = 0;
    while (!number && fgets(line, sizeof line, file))
        if (ebb_has_prefix(line, label))
            number = (int)strtol(strrchr(line, '\t'), NULL, 10);
    fclose(file);
    return number;
}

#endif
