// Finds the line of the user's Python code that called an operator.
#ifndef EBBTIDE_TORCH_PYTHON_CALL_SITE_H
#define EBBTIDE_TORCH_PYTHON_CALL_SITE_H

#include <array>

namespace ebbtide {

using Site = std::array<char, 128>;

// The calling thread's innermost Python line outside torch, as "train.py:12"; empty if it has none.
// Takes the GIL, so call it only where torch itself might.
Site python_call_site();

} // namespace ebbtide

#endif
