/* Where ebbtide is installed: bin/ and lib/ side by side, anywhere. */
#ifndef EBB_TOOL_CLI_COMMON_INSTALL_DIR_H
#define EBB_TOOL_CLI_COMMON_INSTALL_DIR_H

#include "base/error.h"

/* The library's path, fit for LD_PRELOAD. Release with free. */
char *ebb_library_path(void);

/* Fails if the command has been parted from the library or the adapter. */
ebb_status ebb_check_home(ebb_error *err);

/* Put the adapter on the PYTHONPATH, and the library in the LD_PRELOAD, of programs that we run. */
void ebb_offer_adapter(void);
void ebb_preload_library(void);

#endif
