// Tensors that have been copied from a private file mapping into a block.
#ifndef EBBTIDE_TORCH_MAPPED_FILES_H
#define EBBTIDE_TORCH_MAPPED_FILES_H

#include <c10/core/Allocator.h>

namespace ebbtide {

// Such data is all that its block holds, after less than EBB_ALIGNMENT bytes of padding.
bool is_copy_of_mapping(const c10::DataPtr &data);

} // namespace ebbtide

#endif
