/* `ebbtide plan-helper`: the subprocess from which the library gets its compiled plans, either from
 * a saved plan or from a memory recording. protocol/planner_ipc.h describes the exchange. */
#include "base/process.h"
#include "tool/cli/commands/commands.h"
#include "tool/cli/commands/plan_helper_autoplan.h"
#include "tool/cli/common/exit_status.h"
#include "tool/cli/common/plan_loader.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NULL unless standard output is a message from the library of this build. */
static ebb_planner_message *map_message(void) {
    struct stat info;
    ebb_planner_message *message;
    if (fstat(STDOUT_FILENO, &info) != 0 || info.st_size != sizeof *message)
        return NULL;
    message = mmap(NULL, sizeof *message, PROT_READ | PROT_WRITE, MAP_SHARED, STDOUT_FILENO, 0);
    if (message == MAP_FAILED && errno == ENOMEM)
        ebb_exit_out_of_memory();
    return message != MAP_FAILED && message->magic == EBB_PLANNER_MAGIC ? message : NULL;
}

/* Planning in the background must neither outlive the program nor hold its pipes open. False if the
 * program has exited already. A saved plan's path may be an inherited descriptor, so loading one
 * does not call this. */
static bool run_in_background_of(int64_t pid) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
#ifdef SYS_close_range
    syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0);
#endif
    return getppid() == pid;
}

/* Returns 0 or an errno. */
static int write_at(const char *bytes, uint64_t size_bytes, uint64_t at) {
    if (!ebb_file_size_allowed(at + size_bytes))
        return EFBIG;
    for (uint64_t done = 0; done < size_bytes;) {
        ssize_t count = pwrite(STDOUT_FILENO, bytes + done, size_bytes - done, (off_t)(at + done));
        if (count <= 0)
            return count ? errno : EIO;
        done += (uint64_t)count;
    }
    return 0;
}

static ebb_status write_plans(const ebb_compiled_plan_set *plans, ebb_planner_message *message) {
    uint64_t at = sizeof *message;
    for (size_t i = 0; i <= EBB_DEFAULT_PLAN; i++) {
        if (!plans->at[i])
            continue;
        uint64_t size_bytes = plans->at[i]->total_bytes;
        int cause = write_at((const char *)plans->at[i], size_bytes, at);
        if (cause)
            return ebb_fail(&message->error, EBB_IO, "cannot pass the plan to the program: %s",
                            strerror(cause));
        message->plan_bytes[i] = size_bytes;
        at += size_bytes;
    }
    return EBB_OK;
}

int ebb_command_plan_helper(int argc, char **argv) {
    ebb_planner_message *message = argc <= 2 ? map_message() : NULL;
    if (!message) {
        ebb_log(EBB_PLANNER_COMMAND " is for the library of the same build; use 'ebbtide run'");
        return EBB_EXIT_BAD_INPUT;
    }
    ebb_compiled_plan_set plans = {0};
    ebb_planner_result result = EBB_PLANNER_FAILED;
    if (argc == 2) {
        if (ebb_load_compiled_plans(argv[1], NULL, &plans, &message->error) == EBB_OK)
            result = EBB_PLANNER_SUCCEEDED;
    } else if (run_in_background_of(message->pid)) {
        result = ebb_plan_memory_recording(STDIN_FILENO, message, &plans.at[EBB_DEFAULT_PLAN]);
    } else {
        return EBB_EXIT_BAD_INPUT;
    }
    if (result == EBB_PLANNER_SUCCEEDED && write_plans(&plans, message) != EBB_OK)
        result = EBB_PLANNER_FAILED;
    ebb_compiled_plan_set_free(&plans);
    ebb_make_printable(message->error.message);
    message->result = result;
    return 0;
}
