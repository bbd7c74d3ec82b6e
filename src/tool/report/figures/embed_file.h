/* Compiles a file, such as a gnuplot script, into the command as a string. */
#ifndef EBB_TOOL_REPORT_FIGURES_EMBED_FILE_H
#define EBB_TOOL_REPORT_FIGURES_EMBED_FILE_H

/* `path` is from the repository's root. The Makefile must list it as a dependency. */
#define EBB_EMBED_FILE(symbol, path)                                                               \
    __asm__(".pushsection .rodata\n" #symbol ": .incbin \"" path "\"\n.byte 0\n.popsection");      \
    extern const char(symbol)[] __attribute__((visibility("hidden")))

#endif
