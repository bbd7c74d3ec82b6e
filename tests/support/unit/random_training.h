/* Seeded traces of a forward and a backward pass whose ops have PyTorch's names. */
#ifndef EBB_TESTS_RANDOM_TRAINING_H
#define EBB_TESTS_RANDOM_TRAINING_H

#include "tool/planner/planner.h"

/* A GPU's recording of `layers` forward ops, at most 64. They have skip connections, temporaries,
 * several outputs, in-place chains, shared statistics, and some may not be replayed. Weights may be
 * updated during the backward pass, and a block may live into the next step. Pages are 1 MiB. */
void build_random_training(uint64_t seed, uint32_t layers, ebb_analyzed_trace *analyzed);

/* The same from a program with recipes. Its results may also be allocated beforehand or overwritten
 * later, and an op may leave behind a block that is no result. */
void build_random_training_with_recipes(uint64_t seed, uint32_t layers,
                                        ebb_analyzed_trace *analyzed);

#endif
