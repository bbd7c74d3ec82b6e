/* The conformance program's model and training step. Everything it computes goes into a digest. */
#ifndef CONFORMANCE_JOB_H
#define CONFORMANCE_JOB_H

#include <stdint.h>

enum { DIGEST_WORDS = 256 };

void open_job(void);
void close_job(void); /* once the device is idle */

/* The parts of a step, in order. The last queues a copy of the digest to pinned memory on the main
 * stream. */
void forward(uint64_t step);
void backward(void);
void update(uint32_t *digest_copy);

#endif
