/* What a profiler trace's calls say of a moment: whose line was running, and in which phase. */
#ifndef EBB_TOOL_IMPORT_TORCH_PROFILER_CALL_STACKS_H
#define EBB_TOOL_IMPORT_TORCH_PROFILER_CALL_STACKS_H

#include "tool/import/common/torch_names.h"
#include "tool/import/torch_profiler/kineto.h"

/* Of frames like "model.py(12): forward", between semicolons and innermost first, names the first
 * that is outside torch as "model.py:12 (forward)". EBB_NONE if there is none. */
uint32_t ebb_site_of_frames(ebb_names *names, const char *frames);

/* Sorts the calls, and gives each its parent, its site and its phases. */
void ebb_kineto_nest_calls(ebb_kineto *kineto, ebb_kineto_call_kind kind);

/* The innermost call that is running, or NULL. */
const ebb_kineto_call *ebb_kineto_call_at(const ebb_kineto_calls *calls, uint32_t thread,
                                          int64_t time_ns);

/* The outermost call around one, which may be itself; NULL for NULL. */
const ebb_kineto_call *ebb_kineto_call_root(const ebb_kineto_calls *calls,
                                            const ebb_kineto_call *call);

/* Without what the autograd engine puts before the names of its functions. */
const char *ebb_strip_autograd_prefix(const char *name);

/* The site and phase of a block that is asked for then. The site is a name in the trace. */
ebb_block ebb_kineto_site_and_phase(const ebb_kineto *kineto, uint32_t thread, int64_t time_ns,
                                    ebb_trace *trace);

#endif
