/* A last pass over a GPU's plan, which queues each copy out only shortly before the link is free
 * for it. Otherwise dozens are queued as a step begins, while the GPU idles until the host is done
 * with them. And whatever waits for the whole device, as loading a kernel does, would wait for them
 * all.
 */
#ifndef EBB_TOOL_EVICT_DELAY_OFFLOADS_H
#define EBB_TOOL_EVICT_DELAY_OFFLOADS_H

#include "tool/plan/plan.h"

/* Changes neither the step time nor when any block is resident. */
void ebb_delay_offloads(ebb_plan *plan);

#endif
