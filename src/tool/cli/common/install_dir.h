/* Finds libebbtide.so and the PyTorch adapter relative to the command (bin/ and lib/ are siblings),
 * and makes child processes load them. */
#ifndef EBB_TOOL_CLI_COMMON_INSTALL_DIR_H
#define EBB_TOOL_CLI_COMMON_INSTALL_DIR_H

#include "base/error.h"

/* The library's path, safe to put in LD_PRELOAD. Release with free. */
char *ebb_library_path(void);

/* Fails if the library or the adapter is missing. */
ebb_status ebb_check_install(ebb_error *err);

/* These set PYTHONPATH and LD_PRELOAD for the programs that we run. */
void ebb_add_adapter_to_pythonpath(void);
void ebb_preload_library(void);

#endif
