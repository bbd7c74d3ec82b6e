/* C++ names, for people. */
#ifndef EBB_TOOL_REPORT_PROFILE_DEMANGLE_H
#define EBB_TOOL_REPORT_PROFILE_DEMANGLE_H

/* A kernel's or an op's name as its source has it, if it is mangled and libstdc++ is installed.
 * Release with free. */
char *ebb_demangled(const char *name);

#endif
