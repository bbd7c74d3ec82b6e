#include "tool/report/output/document.h"

#include <stdarg.h>
#include <stdio.h>

static char *format_line(const char *format, va_list args) {
    char line[4096];
    vsnprintf(line, sizeof line, format, args);
    return ebb_format("%s", line);
}

void ebb_add_line(ebb_lines *lines, const char *format, ...) {
    va_list args;
    va_start(args, format);
    EBB_PUSH(*lines, format_line(format, args));
    va_end(args);
}

void ebb_add_fact(ebb_facts *facts, const char *label, const char *format, ...) {
    va_list args;
    va_start(args, format);
    EBB_PUSH(*facts, {label, format_line(format, args)});
    va_end(args);
}

static void free_lines(ebb_lines *lines) {
    EBB_EACH (line, *lines)
        free(*line);
    free(lines->at);
}

static void free_facts(ebb_facts *facts) {
    EBB_EACH (fact, *facts)
        free(fact->text);
    free(facts->at);
}

void ebb_document_free(ebb_document *document) {
    free_lines(&document->verdict);
    free_lines(&document->remedies);
    free_lines(&document->notes);
    free_lines(&document->missing);
    free_facts(&document->headline);
    free_facts(&document->facts);
    free_facts(&document->provenance);
    ebb_table_list_free(&document->tables);
    free(document->next);
    *document = (ebb_document){0};
}
