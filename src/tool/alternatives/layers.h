/* Finds the repeated layers of a forward pass, such as a transformer's layers or a ResNet's
 * residual blocks. They are what a user would wrap in torch.utils.checkpoint. */
#ifndef EBB_TOOL_ALTERNATIVES_LAYERS_H
#define EBB_TOOL_ALTERNATIVES_LAYERS_H

#include "tool/alternatives/passes.h"

typedef struct {
    uint32_t begin, end; /* ops */
} ebb_layer;

typedef EBB_VEC(ebb_layer) ebb_layers;

/* In order; empty if nothing repeats. Release `at` with free. `chain` looks for layers with no
 * residual branch, as in an MLP. */
ebb_layers ebb_layers_find(const ebb_passes *passes, const ebb_pass *pass, bool chain);

#endif
