/* The report as one page that needs nothing else: its text, and its figure inline. */
#include "report/figure.h"

#include <string.h>

static void put_escaped(const char *text, FILE *file) {
    for (; *text; text++)
        if (strchr("<>&\"'", *text))
            fprintf(file, "&#%d;", *text);
        else
            fputc(*text, file);
}

static void put_figure(const ebb_report *report, FILE *file) {
    ebb_error err = {"cannot make a temporary file for the picture"};
    FILE *svg = tmpfile();
    char *text = NULL;
    size_t capacity = 0;
    const char *root = NULL;
    if (svg && ebb_figure_draw(report, "svg", svg, &err) == EBB_OK &&
        fseek(svg, 0, SEEK_SET) == 0 && getdelim(&text, &capacity, '\0', svg) > 0)
        root = strstr(text, "<svg");
    if (root) {
        fputs(root, file);
    } else {
        ebb_say("%s", err.message);
        fputs("<p>No figure: ", file);
        put_escaped(err.message, file);
        fputs(".</p>\n", file);
    }
    free(text);
    if (svg)
        fclose(svg);
}

void ebb_comparison_html(const ebb_report *report, FILE *file) {
    char *text = NULL;
    size_t length = 0;
    FILE *memory = open_memstream(&text, &length);
    if (memory) {
        ebb_comparison_text(report, memory);
        fclose(memory);
    }
    fputs("<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n"
          "<meta name=viewport content='width=device-width, initial-scale=1'>\n"
          "<style>body { font-family: sans-serif; max-width: 62rem; margin: auto; padding: 1rem }"
          " pre { overflow-x: auto }</style>\n<title>ebbtide: ",
          file);
    put_escaped(report->input, file);
    fputs("</title>\n<h1>ebbtide report</h1>\n<pre>", file);
    put_escaped(text ? text : "", file);
    fputs("</pre>\n", file);
    put_figure(report, file);
    fputs("</html>\n", file);
    free(text);
}
