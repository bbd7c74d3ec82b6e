#include "tool/report/figures/html_page.h"

#include "tool/report/figures/embed_file.h"
#include "tool/report/figures/html_escape.h"
#include "tool/report/figures/html_text.h"

#include <string.h>

EBB_EMBED(ebb_page_style, "src/tool/report/figures/page.css");

typedef struct {
    const char *id, *title, *short_title;
    const char *needs;    /* a sheet without which it is left out, or NULL */
    const char *parts[8]; /* figures and sheets; each goes in the first section that names it */
} section;

/* The last takes the sheets that none names. */
static const section sections[] = {
    {"changed", "What changed", "Change", .parts = {"difference", "kind_changes", "site_changes"}},
    {"by-rank", "Each rank", "Ranks", .parts = {"ranks"}},
    {"failed",
     "Why it ran out of memory",
     "Failure",
     "failure",
     {"failure", "memory", "ledger", "segments", "holders"}},
    {"over-time", "How much memory it uses", "Memory", .parts = {"memory", "ledger", "leaks"}},
    {"remedies", "What would save memory", "Strategies",
     .parts = {"settings", "tradeoff", "footprints", "curve", "strategies", "results"}},
    {"peak", "What is live at the peak", "Peak", .parts = {"top-sites", "kinds", "sizes", "sites"}},
    {"pool", "PyTorch's memory pool", "Pool", .parts = {"pool-map", "segments"}},
    {"plan", "The plan", "Plan", .parts = {"plan-map", "lanes", "links", "stalls", "moves"}},
    {"statistics", "Statistics", "Statistics", .parts = {"steps", "allocations"}},
};

enum { SECTIONS = EBB_LENGTH(sections) };

typedef struct {
    const ebb_brief *brief;
    const ebb_figure *figures;
    char *pictures[EBB_DRAWING_COUNT][2]; /* wide and narrow; NULL if it was not drawn */
    ebb_error trouble;
    FILE *file;
} page;

static ebb_status draw(const ebb_figure *figure, int width, char **svg, ebb_error *err) {
    size_t size_bytes;
    FILE *file = open_memstream(svg, &size_bytes);
    if (!file)
        ebb_exit_out_of_memory();
    ebb_status status = ebb_figure_draw(figure, "svg", width, file, err);
    if (fclose(file) != 0 || !*svg || status == EBB_NO_MEMORY)
        ebb_exit_out_of_memory();
    if (status == EBB_OK && !strstr(*svg, "</svg>"))
        status = ebb_fail(err, EBB_IO, "gnuplot gave no SVG for '%s'", figure->title);
    return status;
}

static void draw_all(page *p) {
    for (size_t i = 0; i < EBB_DRAWING_COUNT; i++) {
        char **svgs = p->pictures[i];
        if (!p->figures[i].title ||
            (draw(&p->figures[i], EBB_WIDE, &svgs[0], &p->trouble) == EBB_OK &&
             draw(&p->figures[i], EBB_NARROW, &svgs[1], &p->trouble) == EBB_OK))
            continue;
        free(svgs[0]);
        free(svgs[1]);
        svgs[0] = svgs[1] = NULL;
    }
    if (*p->trouble.message)
        ebb_log("%s; the page has its tables but not all its figures", p->trouble.message);
}

static void put_element(const page *p, const char *open, const char *text, const char *close) {
    fputs(open, p->file);
    ebb_put_escaped(text, p->file);
    fputs(close, p->file);
}

static void put_sentence(const page *p, const char *open, const char *text, const char *close) {
    fputs(open, p->file);
    ebb_put_prose(text, p->file);
    fputs(close, p->file);
}

static void put_figure(const page *p, size_t index) {
    static const char *const sizes[] = {"wide", "narrow"};
    const ebb_figure *figure = &p->figures[index];
    fprintf(p->file, "<figure id=%s>\n", ebb_drawings[index].name);
    put_element(p, "<h3>", figure->title, "</h3>\n");
    for (size_t i = 0; i < EBB_LENGTH(sizes); i++) {
        char *prefix = ebb_format("%s-%s", ebb_drawings[index].name, sizes[i]);
        const char *root = strstr(p->pictures[index][i], "<svg");
        fprintf(p->file, "<div class=%s role=img ", sizes[i]);
        put_element(p, "aria-label='", figure->title, "'>");
        ebb_put_svg(root ? root : "", prefix, p->file);
        fputs("</div>\n", p->file);
        free(prefix);
    }
    put_sentence(p, "<figcaption>", figure->caption, "</figcaption>\n</figure>\n");
}

static size_t section_of(const page *p, const char *name) {
    for (size_t i = 0; i < SECTIONS; i++) {
        if (sections[i].needs && !ebb_sheet_find(&p->brief->sheets, sections[i].needs))
            continue;
        for (const char *const *part = sections[i].parts; *part; part++)
            if (strcmp(*part, name) == 0)
                return i;
    }
    return SECTIONS;
}

/* Returns how many parts it has. They are written only with `put`. */
static size_t visit_section(const page *p, size_t index, bool put) {
    size_t count = 0;
    for (const char *const *part = sections[index].parts; *part; part++) {
        if (section_of(p, *part) != index)
            continue;
        const ebb_sheet *sheet = ebb_sheet_find(&p->brief->sheets, *part);
        if (sheet && ++count && put)
            ebb_sheet_html(sheet, p->file);
        for (size_t i = 0; i < EBB_DRAWING_COUNT; i++)
            if (p->pictures[i][0] && strcmp(ebb_drawings[i].name, *part) == 0 && ++count && put)
                put_figure(p, i);
    }
    EBB_EACH (sheet, p->brief->sheets)
        if (index == SECTIONS - 1 && sheet->cells.count && section_of(p, sheet->name) == SECTIONS &&
            ++count && put)
            ebb_sheet_html(sheet, p->file);
    return count;
}

static void put_facts(const page *p, const char *class, const ebb_facts *facts) {
    fprintf(p->file, "<dl class=%s>\n", class);
    EBB_EACH (fact, *facts) {
        put_element(p, "<div><dt>", fact->label, "</dt>");
        put_sentence(p, "<dd>", fact->text, "</dd></div>\n");
    }
    fputs("</dl>\n", p->file);
}

static void put_lines(const page *p, const char *title, const ebb_lines *lines) {
    if (!lines->count)
        return;
    fprintf(p->file, "<h3>%s</h3>\n<ul>\n", title);
    EBB_EACH (line, *lines)
        put_sentence(p, "<li>", *line, "</li>\n");
    fputs("</ul>\n", p->file);
}

static void put_header(const page *p, const char *input) {
    static const char *const tones[] = {"neutral", "good", "bad"};
    const ebb_brief *brief = p->brief;
    put_element(p, "<header>\n<p class=source><span>ebbtide</span> ", input, "</p>\n");
    fprintf(p->file, "<div class='verdict %s'>\n", tones[brief->tone]);
    EBB_EACH (line, brief->verdict) {
        bool first = line == brief->verdict.at;
        put_sentence(p, first ? "<h1>" : "<p>", *line, first ? "</h1>\n" : "</p>\n");
    }
    fputs("</div>\n", p->file);
    put_facts(p, "headline", &brief->headline);
    if (brief->next)
        put_sentence(p, "<p class=next><small>Next</small> <code>", brief->next, "</code></p>\n");
    if (brief->next && strstr(brief->next, " COMMAND"))
        fputs("<p class=legend>COMMAND is how you start the job, such as python train.py.</p>\n",
              p->file);
    put_lines(p, "Notes", &brief->notes);
    if (*p->trouble.message)
        put_element(p, "<p class=trouble>Figures are left out: ", p->trouble.message, ".</p>\n");
    fputs("<nav>\n", p->file);
    for (size_t i = 0; i < SECTIONS; i++)
        if (visit_section(p, i, false))
            fprintf(p->file, "<a href='#%s'>%s</a>\n", sections[i].id, sections[i].short_title);
    fputs("<a href='#about'>About</a>\n</nav>\n</header>\n", p->file);
}

void ebb_report_html(const ebb_report *report, const ebb_figure *figures, FILE *file) {
    page p = {report->brief, figures, .file = file};
    draw_all(&p);
    fputs("<!doctype html>\n<html lang=en>\n<head>\n<meta charset=utf-8>\n"
          "<meta name=viewport content='width=device-width, initial-scale=1'>\n"
          "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src "
          "'unsafe-inline'\">\n",
          file);
    put_element(&p, "<title>ebbtide: ", report->input, "</title>\n");
    fprintf(file, "<style>\n%s</style>\n</head>\n<body>\n", ebb_page_style);
    put_header(&p, report->input);
    for (size_t i = 0; i < SECTIONS; i++) {
        if (!visit_section(&p, i, false))
            continue;
        fprintf(file, "<section id=%s>\n<h2>%s</h2>\n<div class=parts>\n", sections[i].id,
                sections[i].title);
        visit_section(&p, i, true);
        fputs("</div>\n</section>\n", file);
    }
    fputs("<section id=about>\n<h2>About this report</h2>\n", file);
    put_lines(&p, "What this input cannot tell", &p.brief->missing);
    fputs("<h3>The trace</h3>\n", file);
    put_facts(&p, "facts", &p.brief->facts);
    fputs("<h3>To reproduce it</h3>\n", file);
    put_facts(&p, "facts", &p.brief->provenance);
    fputs("</section>\n</body>\n</html>\n", file);
    for (size_t i = 0; i < EBB_DRAWING_COUNT; i++) {
        free(p.pictures[i][0]);
        free(p.pictures[i][1]);
    }
}
