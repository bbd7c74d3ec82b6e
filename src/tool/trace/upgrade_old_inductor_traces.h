/* Upgrades a GPU recording of a torch.compile job that was saved before format 3. */
#ifndef EBB_TOOL_TRACE_UPGRADE_OLD_INDUCTOR_TRACES_H
#define EBB_TOOL_TRACE_UPGRADE_OLD_INDUCTOR_TRACES_H

#include "tool/trace/trace.h"

/* Such a recording sets EBB_NO_SWAP_SCANNED even on blocks that were passed only to Inductor's
 * kernels. This clears it on blocks used only by those kernels and by ATen operators. */
void ebb_trace_migrate_inductor(ebb_trace *trace);

#endif
