// Redirecting the calls that loaded libraries make to a function.
#ifndef EBBTIDE_TORCH_IMPORTS_H
#define EBBTIDE_TORCH_IMPORTS_H

namespace ebbtide {

// Rewrites the symbol's entry in the import table of every library that has one. Changes nothing,
// and returns false, unless the library that holds `original` calls it through such an entry too.
bool redirect_imports(const char *symbol, const void *original, void *replacement);

} // namespace ebbtide

#endif
