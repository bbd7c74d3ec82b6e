/* Demangles C++ kernel and op names. */
#ifndef EBB_TOOL_REPORT_PROFILE_DEMANGLE_H
#define EBB_TOOL_REPORT_PROFILE_DEMANGLE_H

/* Returns a plain copy if the name is not mangled or libstdc++ is not installed. Release with
 * free. */
char *ebb_demangle(const char *name);

#endif
