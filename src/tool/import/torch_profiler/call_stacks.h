/* Rebuilds call stacks from a profiler trace's calls, to find the source line and training phase
 * that were running at a given time. */
#ifndef EBB_TOOL_IMPORT_TORCH_PROFILER_CALL_STACKS_H
#define EBB_TOOL_IMPORT_TORCH_PROFILER_CALL_STACKS_H

#include "tool/import/common/torch_names.h"
#include "tool/import/torch_profiler/kineto.h"

/* Takes frames like "model.py(12): forward", separated by semicolons and innermost first. Returns
 * the first outside torch, named as "model.py:12 (forward)", or EBB_NONE. */
uint32_t ebb_site_of_frames(ebb_names *names, const char *frames);

/* Sorts the calls, and gives each its parent, its site and its phases. */
void ebb_kineto_nest_calls(ebb_kineto *kineto, ebb_kineto_call_kind kind);

/* The innermost call running on the thread at that time, or NULL. */
const ebb_kineto_call *ebb_kineto_call_at(const ebb_kineto_calls *calls, uint32_t thread,
                                          int64_t time_ns);

/* The outermost call that encloses `call`, possibly itself. NULL for NULL. */
const ebb_kineto_call *ebb_kineto_call_root(const ebb_kineto_calls *calls,
                                            const ebb_kineto_call *call);

/* The name without the autograd engine's "evaluate_function" prefix. */
const char *ebb_strip_autograd_prefix(const char *name);

/* A block with only the site and phase of an allocation at that time. The site is added to the
 * trace's names. */
ebb_block ebb_kineto_site_and_phase(const ebb_kineto *kineto, uint32_t thread, int64_t time_ns,
                                    ebb_trace *trace);

#endif
