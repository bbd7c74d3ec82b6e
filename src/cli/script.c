/* The library has no SQLite, so it runs this to get a validated plan as a flat script. */
#include "cli/cli.h"
#include "cli/launch.h"

int ebb_command_script(int argc, char **argv) {
    ebb_error err;
    ebb_scripts scripts = {0};
    ebb_status status = argc == 2 ? ebb_load_scripts(argv[1], NULL, &scripts, &err)
                                  : ebb_fail(&err, EBB_BAD_INPUT, "script takes one plan");
    for (size_t i = 0; i <= EBB_COMMON_SCRIPT; i++) {
        const ebb_script *script = scripts.at[i];
        if (!script)
            continue;
        fwrite(&(ebb_script_label){i, script->total_bytes}, sizeof(ebb_script_label), 1, stdout);
        fwrite(script, 1, script->total_bytes, stdout);
    }
    ebb_scripts_free(&scripts);
    return ebb_finish(status, &err);
}
