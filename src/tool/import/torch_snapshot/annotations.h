/* Reads from a PyTorch memory snapshot the annotations and stacks that show where steps end. */
#ifndef EBB_TOOL_IMPORT_TORCH_SNAPSHOT_ANNOTATIONS_H
#define EBB_TOOL_IMPORT_TORCH_SNAPSHOT_ANNOTATIONS_H

#include "tool/import/torch_snapshot/stack_frames.h"
#include "tool/steps/snapshot_steps.h"

void ebb_annotations_read(const ebb_pickle *pickle, ebb_annotations *annotations);
void ebb_annotations_free(ebb_annotations *annotations);

/* A step finder for one device's entries. It borrows the annotations. */
ebb_snapshot_step_finder ebb_snapshot_step_finder_make(const ebb_annotations *annotations,
                                                       ebb_stack_cache *stacks,
                                                       ebb_pickle_list entries);

#endif
