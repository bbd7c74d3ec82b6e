/* C++ names, for people. */
#ifndef EBB_REPORT_DEMANGLE_H
#define EBB_REPORT_DEMANGLE_H

/* A kernel's or an op's name as its source has it, if it is mangled and libstdc++ is installed.
 * Release with free. */
char *ebb_demangled(const char *name);

#endif
