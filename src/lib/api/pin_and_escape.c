/* The public API for blocks that are used outside ops: by background I/O, by a device, or through
 * an address that has been given to other code. */
#include "ebbtide/ebbtide.h"
#include "lib/cuda/entry_points.h"
#include "lib/session/host_pins.h"

void ebb_lend(const void *address, size_t size_bytes) {
    bool in_op = ebb_the_host_thread.depth;
    if (in_op) {
        ebb_op_begin(NULL, &(ebb_access){address, EBB_READ_WRITE}, 1);
        ebb_op_end();
    }
    ebb_host_pin(address, size_bytes, in_op);
}

void ebb_lend_to_device(const void *address, size_t size_bytes) {
    ebb_host_pin_for_device(address, size_bytes);
}

void ebb_take_back(const void *address, size_t size_bytes) {
    ebb_host_unpin(address, size_bytes);
}

void ebb_escape(const void *address) {
    ebb_host_escape(address);
    ebb_gpus_escape(address);
}
