#include "tool/cli/common/exit_status.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

int ebb_finish_command(ebb_status status, ebb_error *err) {
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EBB_OK)
        status = ebb_fail(err, EBB_IO, "cannot write to standard output: %s", strerror(errno));
    if (status == EBB_OK)
        return 0;
    if (err->message[0])
        ebb_log("%s", err->message);
    return status == EBB_NO_FIT ? EBB_EXIT_NO_FIT : EBB_EXIT_BAD_INPUT;
}
