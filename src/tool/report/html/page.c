#include "tool/report/html/page.h"

#include "tool/report/figures/embed_file.h"
#include "tool/report/html/legends.h"
#include "tool/report/html/text.h"
#include "tool/report/output/html_escape.h"

#include <string.h>

EBB_EMBED_FILE(ebb_page_style, "src/tool/report/html/page.css");

typedef struct {
    const char *id, *title, *short_title;
    const char *required_table; /* the section is left out without this table; may be NULL */
    const char *parts[8]; /* figures and tables; each goes in the first section that names it */
    bool folded;          /* unless the user asked about strategies */
} page_section;

/* The last section takes the tables that no section names. */
static const page_section sections[] = {
    {"batch", "The largest batch", "Batch", .parts = {"batches", "commands"}},
    {"changed", "What changed", "Change", .parts = {"difference", "kind_changes", "site_changes"}},
    {"by-rank", "Each rank", "Ranks", .parts = {"ranks"}},
    {"failed", "Why it ran out of memory", "Failure", "failure",
     .parts = {"failure", "memory", "ledger", "segments", "holders"}},
    {"over-time", "How much memory it uses", "Memory", .parts = {"memory", "ledger", "leaks"}},
    {"peak", "What is live at the peak", "Peak",
     .parts = {"top-sites", "kinds", "sizes", "sites", "operators"}},
    {"remedies", "What would save memory", "Savings",
     .parts = {"alternatives", "settings", "tradeoff", "curve", "methods"}},
    {"pool", "PyTorch's memory pool", "Pool", .parts = {"pool-map", "segments"}},
    {"plan", "The plan", "Plan",
     .parts = {"plan-map", "lanes", "replays", "rebuilds", "links", "stalls", "moves"}},
    {"research", "Every strategy and allocator", "Strategies",
     .parts = {"footprints", "strategies", "results"}, .folded = true},
    {"statistics", "Statistics", "Statistics", .parts = {"steps", "allocations"}},
};

enum { SECTIONS = EBB_LENGTH(sections) };

typedef struct {
    const ebb_document *document;
    const ebb_figure *figures;
    char *pictures[EBB_FIGURE_TYPES][2]; /* wide and narrow; NULL if it was not drawn */
    ebb_error draw_error;
    FILE *file;
} html_page;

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

static void draw_all(html_page *p) {
    for (size_t i = 0; i < EBB_FIGURE_TYPES; i++) {
        char **svgs = p->pictures[i];
        if (!p->figures[i].title ||
            (draw(&p->figures[i], EBB_SCREEN_WIDTH, &svgs[0], &p->draw_error) == EBB_OK &&
             draw(&p->figures[i], EBB_PHONE_WIDTH, &svgs[1], &p->draw_error) == EBB_OK))
            continue;
        free(svgs[0]);
        free(svgs[1]);
        svgs[0] = svgs[1] = NULL;
    }
    if (*p->draw_error.message)
        ebb_log("%s; the page has its tables but not all its figures", p->draw_error.message);
}

static void put_element(const html_page *p, const char *open, const char *text, const char *close) {
    fputs(open, p->file);
    ebb_html_put_escaped(text, p->file);
    fputs(close, p->file);
}

static void put_sentence(const html_page *p, const char *open, const char *text,
                         const char *close) {
    fputs(open, p->file);
    ebb_html_put_text(text, p->file);
    fputs(close, p->file);
}

static void put_figure(const html_page *p, size_t index) {
    static const char *const sizes[] = {"wide", "narrow"};
    const ebb_figure *figure = &p->figures[index];
    fprintf(p->file, "<figure id=%s>\n", ebb_figure_types[index].name);
    put_element(p, "<h3>", figure->title, "</h3>\n");
    for (size_t i = 0; i < EBB_LENGTH(sizes); i++) {
        char *prefix = ebb_format("%s-%s", ebb_figure_types[index].name, sizes[i]);
        const char *root = strstr(p->pictures[index][i], "<svg");
        fprintf(p->file, "<div class=%s role=img ", sizes[i]);
        put_element(p, "aria-label='", figure->title, "'>");
        ebb_html_put_svg(root ? root : "", prefix, p->file);
        fputs("</div>\n", p->file);
        free(prefix);
    }
    put_sentence(p, "<figcaption>", figure->caption, "\n");
    ebb_html_put_legend(ebb_figure_types[index].name, p->file);
    fputs("</figcaption>\n</figure>\n", p->file);
}

static size_t section_of(const html_page *p, const char *name) {
    for (size_t i = 0; i < SECTIONS; i++) {
        if (sections[i].required_table &&
            !ebb_table_find(&p->document->tables, sections[i].required_table))
            continue;
        for (const char *const *part = sections[i].parts; *part; part++)
            if (strcmp(*part, name) == 0)
                return i;
    }
    return SECTIONS;
}

/* Returns how many parts it has. They are written only with `put`. */
static size_t visit_section(const html_page *p, size_t index, bool put) {
    size_t count = 0;
    for (const char *const *part = sections[index].parts; *part; part++) {
        if (section_of(p, *part) != index)
            continue;
        const ebb_table *table = ebb_table_find(&p->document->tables, *part);
        if (table && ++count && put)
            ebb_table_html(table, p->file);
        for (size_t i = 0; i < EBB_FIGURE_TYPES; i++)
            if (p->pictures[i][0] && strcmp(ebb_figure_types[i].name, *part) == 0 && ++count && put)
                put_figure(p, i);
    }
    EBB_EACH (table, p->document->tables)
        if (index == SECTIONS - 1 && table->cells.count && section_of(p, table->name) == SECTIONS &&
            ++count && put)
            ebb_table_html(table, p->file);
    return count;
}

static void put_facts(const html_page *p, const char *class, const ebb_facts *facts) {
    fprintf(p->file, "<dl class=%s>\n", class);
    EBB_EACH (fact, *facts) {
        put_element(p, "<div><dt>", fact->label, "</dt>");
        put_sentence(p, "<dd>", fact->text, "</dd></div>\n");
    }
    fputs("</dl>\n", p->file);
}

static void put_lines(const html_page *p, const char *title, const ebb_lines *lines) {
    if (!lines->count)
        return;
    fprintf(p->file, "<h3>%s</h3>\n<ul>\n", title);
    EBB_EACH (line, *lines)
        put_sentence(p, "<li>", *line, "</li>\n");
    fputs("</ul>\n", p->file);
}

/* The first rows of the table that a later section has in full. */
static void put_top_sites(const html_page *p) {
    enum { ROWS = 3 };
    const ebb_table *sites = ebb_main_sites(&p->document->tables);
    if (!sites)
        return;
    put_element(p, "<h3>", sites->title, "</h3>\n<ul class=sites>\n");
    for (size_t i = 0; i < EBB_MIN(ebb_table_rows(sites), ROWS); i++) {
        const ebb_cell *row = &sites->cells.at[i * sites->width];
        put_sentence(p, "<li><b>", ebb_size_text((uint64_t)row[EBB_SITE_BYTES].number).text,
                     "</b> <code>");
        ebb_html_put_path(row[EBB_SITE_NAME].text, p->file);
        put_element(p, "</code> ", row[EBB_SITE_KIND].text ? row[EBB_SITE_KIND].text : "",
                    "</li>\n");
    }
    fputs("</ul>\n", p->file);
}

static void put_remedies(const html_page *p) {
    if (!p->document->remedies.count)
        return;
    fputs("<h3>What to try, in order</h3>\n<ol>\n", p->file);
    EBB_EACH (line, p->document->remedies)
        put_sentence(p, "<li>", *line, "</li>\n");
    fputs("</ol>\n", p->file);
}

static void put_header(const html_page *p, const char *input) {
    static const char *const tones[] = {"neutral", "good", "bad"};
    const ebb_document *document = p->document;
    put_element(p, "<header>\n<p class=source><span>ebbtide</span> ", input, "</p>\n");
    fprintf(p->file, "<div class='verdict %s'>\n", tones[document->tone]);
    EBB_EACH (line, document->verdict) {
        bool first = line == document->verdict.at;
        put_sentence(p, first ? "<h1>" : "<p>", *line, first ? "</h1>\n" : "</p>\n");
    }
    fputs("</div>\n", p->file);
    put_facts(p, "headline", &document->headline);
    put_top_sites(p);
    put_remedies(p);
    if (document->next)
        put_sentence(p, "<p class=next><small>Next</small> <code>", document->next,
                     "</code></p>\n");
    if (document->next && strstr(document->next, " COMMAND"))
        fputs("<p class=legend>COMMAND is how you start the job, such as python train.py.</p>\n",
              p->file);
    put_lines(p, "Notes", &document->notes);
    if (*p->draw_error.message)
        put_element(p, "<p class=trouble>Figures are left out: ", p->draw_error.message, ".</p>\n");
    fputs("<nav>\n", p->file);
    for (size_t i = 0; i < SECTIONS; i++)
        if (visit_section(p, i, false))
            fprintf(p->file, "<a href='#%s'>%s</a>\n", sections[i].id, sections[i].short_title);
    fputs("<a href='#about'>About</a>\n</nav>\n</header>\n", p->file);
}

void ebb_report_html(const ebb_report *report, const ebb_figure *figures, FILE *file) {
    html_page p = {report->document, figures, .file = file};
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
        bool folded = sections[i].folded && !ebb_shows_strategies(report);
        fprintf(file, "<section id=%s>\n<h2>%s</h2>\n%s<div class=parts>\n", sections[i].id,
                sections[i].title, folded ? "<details><summary>Show them</summary>\n" : "");
        visit_section(&p, i, true);
        fprintf(file, "</div>\n%s</section>\n", folded ? "</details>\n" : "");
    }
    fputs("<section id=about>\n<h2>About this report</h2>\n", file);
    put_lines(&p, "What this input cannot tell", &p.document->missing);
    fputs("<h3>The trace</h3>\n", file);
    put_facts(&p, "facts", &p.document->facts);
    fputs("<h3>To reproduce it</h3>\n", file);
    put_facts(&p, "facts", &p.document->provenance);
    fputs("</section>\n</body>\n</html>\n", file);
    for (size_t i = 0; i < EBB_FIGURE_TYPES; i++) {
        free(p.pictures[i][0]);
        free(p.pictures[i][1]);
    }
}
