/* Names that mean the same in a snapshot and in a profiler's trace. */
#ifndef EBB_TOOL_IMPORT_COMMON_TORCH_NAMES_H
#define EBB_TOOL_IMPORT_COMMON_TORCH_NAMES_H

#include "base/text.h"

/* How annotations begin. */
#define EBB_PROFILER_STEP_PREFIX "ProfilerStep#"
#define EBB_OPTIMIZER_STEP_PREFIX "Optimizer.step#"
#define EBB_DATA_LOADER_PREFIX "enumerate(DataLoader)#"

/* A site's name keeps the end of its path, and the beginning of its function. */
enum { EBB_SITE_PATH_BYTES = 200, EBB_SITE_FUNCTION_BYTES = 60 };

/* Whether a file is torch's own, code that it generated, or part of einops, which only wraps it.
 * The path may be relative, since the profiler strips the directories of sys.path. */
bool ebb_is_torch_source(const char *path, size_t length);

#endif
