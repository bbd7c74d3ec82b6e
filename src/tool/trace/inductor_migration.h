/* The migration of a GPU recording from before format 3, for jobs under torch.compile. */
#ifndef EBB_TOOL_TRACE_INDUCTOR_MIGRATION_H
#define EBB_TOOL_TRACE_INDUCTOR_MIGRATION_H

#include "tool/trace/trace.h"

/* Such a recording calls a block scanned even if only Inductor's kernels were given it. This takes
 * the mark from those that nothing else but PyTorch's own operators used. */
void ebb_trace_migrate_inductor(ebb_trace *trace);

#endif
