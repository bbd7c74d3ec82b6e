// Observes PyTorch's operators and reports them to ebbtide as ops, with the tensors that they use.
// The CUDA adapter calls these functions too.
#ifndef EBBTIDE_TORCH_OPERATOR_OBSERVER_H
#define EBBTIDE_TORCH_OPERATOR_OBSERVER_H

#include "ebbtide/ebbtide.h"

#include <c10/util/ArrayRef.h>

namespace at {
class Tensor;
}

namespace ebbtide {

// With `on_host`, operators are ops on CPU memory. False if this Python is not
// understood.
bool observe_operators(bool on_host);

// From now on, operators are ops on the GPUs too. The function gives a GPU's current stream.
EBB_API void observe_cuda_ops(void *(*current_stream)(int device), bool recording);

// From now on, any tensor may have a tangent that only nested operators name.
void expect_forward_gradients();

// This thread enters (1) or leaves (-1) compiled code, whose kernels use its operators' results
// unseen. Those operators offer no recipes.
void note_compiled_region(int change);

// An op on the host for one of torch's Python methods that use tensors' memory with no operator.
// It lasts as long as this does. The other tensors are read.
class PythonAccess {
    bool open = false;

  public:
    PythonAccess(const char *name, const at::Tensor &first, ebb_mode mode,
                 c10::ArrayRef<const at::Tensor *> others);
    PythonAccess(const PythonAccess &) = delete;
    ~PythonAccess();
};

// This thread has allocated a GPU block, perhaps where another has just been.
EBB_API void note_cuda_alloc(const void *block);

// Whether the thread is doing a collective's work on CPU memory.
bool is_in_cpu_collective();

} // namespace ebbtide

#endif
