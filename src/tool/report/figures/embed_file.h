#ifndef EBB_TOOL_REPORT_FIGURES_EMBED_FILE_H
#define EBB_TOOL_REPORT_FIGURES_EMBED_FILE_H

/* Defines a string that holds a file of the source tree. The Makefile lists such files. */
#define EBB_EMBED(symbol, path)                                                                    \
    __asm__(".pushsection .rodata\n" #symbol ": .incbin \"" path "\"\n.byte 0\n.popsection");      \
    extern const char(symbol)[] __attribute__((visibility("hidden")))

#endif
