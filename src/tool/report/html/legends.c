#include "tool/report/html/legends.h"

#include "base/alloc.h"

#include <string.h>

#define SWAP_NAMES                                                                                 \
    "<dfn>search</dfn> is ebbtide's own planner, and <dfn>none</dfn> offloads nothing. "           \
    "<dfn>doa</dfn>, <dfn>aoa</dfn>, <dfn>wdoa</dfn>, <dfn>swdoa</dfn>, <dfn>vote</dfn> and "      \
    "<dfn>bayes</dfn> are published rules for what to offload, shown only for comparison. "

#define PLACE_NAMES                                                                                \
    "<dfn>torch</dfn> is PyTorch's allocator, and <dfn>torch-expandable</dfn> the same with "      \
    "expandable segments. <dfn>bfc</dfn> is TensorFlow's, <dfn>cnmem</dfn> is NVIDIA's, and "      \
    "<dfn>smartpool</dfn> is a published planner."

#define KIND_NAMES                                                                                 \
    "<dfn>Activations</dfn> are kept from the forward pass for the backward pass, and grow with "  \
    "the "                                                                                         \
    "batch. <dfn>Workspace</dfn> is temporary, or a library's. Kinds are inferred from when a "    \
    "tensor is allocated and freed."

static const char *const legends[][2] = {
    {"strategies",
     "<dfn>Swap</dfn> is the strategy that chooses which tensors to offload and prefetch, and "
     "<dfn>place</dfn> the one that assigns addresses. A baseline is a model of an ordinary "
     "allocator. The <dfn>footprint</dfn> is the memory that the device must have free. No "
     "equally fast plan needs less than the <dfn>lower bound</dfn>, and <dfn>above</dfn> is "
     "how much more this one needs. " SWAP_NAMES PLACE_NAMES},
    {"alternatives",
     "<dfn>Checkpointing</dfn> computes each repeated layer again in the backward pass. "
     "<dfn>Half batch, twice</dfn> accumulates gradients, and its time is a low estimate. "
     "<dfn>Ebbtide there</dfn> is ebbtide's slowdown in that row's footprint."},
    {"batches", "A slowdown is against the same batch on a device with room for it. "
                "<dfn>Offloaded</dfn> is the host memory that the plan needs."},
    {"replays", "A dropped tensor is rebuilt by <dfn>replaying</dfn> the operators that made it. "
                "<dfn>Scratch</dfn> is what a replay creates besides."},
    {"settings", "The first row is the trace's own setting. <dfn>Reserves</dfn> is what "
                 "PyTorch takes when nothing limits it. <dfn>Runs in</dfn> is the least that "
                 "it needs if it empties its cache, which stalls the GPU."},
    {"ledger",
     "<dfn>Live</dfn> is what tensors asked for. With <dfn>rounding</dfn> it is "
     "memory_allocated(), and with what is <dfn>cached</dfn> for reuse, memory_reserved(). "
     "nvidia-smi also counts what is <dfn>outside</dfn> the allocator."},
    {"holders", "A row is a segment, with its largest block and the line that allocated it."},
    {"kinds", KIND_NAMES},
    {"memory",
     "<dfn>Live</dfn> is what tensors hold, and <dfn>reserved</dfn> what PyTorch has taken from "
     "the GPU. A plan's <dfn>footprint</dfn> is the memory that it needs, and the "
     "<dfn>budget</dfn> the most that it may use."},
    {"tradeoff", SWAP_NAMES "The <dfn>peak load</dfn> is what tensors need with no plan. A "
                            "<dfn>stall</dfn> is time spent waiting for a copy."},
    {"footprints", "<dfn>search</dfn> is ebbtide's own placement. " PLACE_NAMES},
    {"segments",
     "Each row is a <dfn>segment</dfn>, a piece of memory that PyTorch took from the driver. The "
     "shades of blue only tell neighbouring tensors apart. Free space in grey belongs to "
     "another pool, stream or class of sizes than the request."},
    {"pool-map",
     "Each band is one tensor, from its allocation to its free. <dfn>Set-up</dfn> builds the "
     "model, and <dfn>forward</dfn>, <dfn>backward</dfn> and <dfn>optimizer</dfn> are the parts of "
     "a training step. Shades only tell neighbours apart."},
    {"plan-map", "Each band is one tensor, at the address that the plan gives it. The "
                 "<dfn>footprint</dfn> is the memory that the plan needs."},
    {"lanes", "To <dfn>offload</dfn> is to copy a tensor to host memory or disk, and to "
              "<dfn>prefetch</dfn> is to copy it back. <dfn>Busy</dfn> is the share of the step "
              "spent on such copies."},
};

void ebb_html_put_legend(const char *name, FILE *file) {
    for (size_t i = 0; i < EBB_LENGTH(legends); i++)
        if (strcmp(legends[i][0], name) == 0)
            fprintf(file, "<p class=legend>%s</p>\n", legends[i][1]);
}
