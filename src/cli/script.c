/* The library has no SQLite, so it runs this to get a validated plan as a flat script. */
#include "cli/cli.h"
#include "cli/launch.h"

int ebb_command_script(int argc, char **argv) {
    ebb_error err;
    ebb_script *script = NULL;
    ebb_status status = argc == 2 ? ebb_load_script(argv[1], NULL, &script, &err)
                                  : ebb_fail(&err, EBB_BAD_INPUT, "script takes one plan");
    if (status == EBB_OK)
        fwrite(script, 1, script->total_bytes, stdout);
    free(script);
    return ebb_finish(status, &err);
}
