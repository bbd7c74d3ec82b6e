#include "tool/import/csv/csv_reader.h"

#include "base/alloc.h"
#include "base/units.h"

#include <csv.h>
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <string.h>

enum { MAX_ROW_BYTES = 1 << 20 };

typedef struct {
    const ebb_csv_schema *schema;
    void *context; /* NULL when only looking for the header */
    struct csv_parser parser;
    EBB_VEC(char) text;
    EBB_VEC(size_t) starts; /* of the row's fields */
    size_t positions[EBB_CSV_COLUMNS];
    size_t width;          /* of the header; 0 until it is found */
    ebb_csv_header header; /* the best match so far */
    size_t line, row_line, row_bytes;
    char last;                     /* the previous byte */
    bool has_null, has_apostrophe; /* in the row */
    ebb_status status;
    ebb_error err;
} row_reader;

static char *field_at(const row_reader *r, size_t index) {
    return r->text.at + r->starts.at[index];
}

static size_t blank_bytes(const char *text, size_t length, bool at_end) {
    if (length >= 2 && memcmp(text + (at_end ? length - 2 : 0), "\xc2\xa0", 2) == 0)
        return 2; /* a no-break space */
    return length && isspace((unsigned char)text[at_end ? length - 1 : 0]);
}

static void on_field(void *data, size_t length, void *context) {
    row_reader *r = context;
    const char *text = data;
    for (size_t blank; (blank = blank_bytes(text, length, false)); length -= blank)
        text += blank;
    for (size_t blank; (blank = blank_bytes(text, length, true));)
        length -= blank;
    EBB_PUSH(r->starts, r->text.count);
    EBB_RESERVE(r->text, r->text.count + length + 1);
    if (length)
        memcpy(r->text.at + r->text.count, text, length);
    r->text.count += length;
    r->text.at[r->text.count++] = '\0';
}

/* Ignores case, spaces, hyphens and underscores: `Time NS` and `time-ns` match time_ns. */
static bool matches_column(const char *field, const char *column) {
    for (;; field++, column++) {
        field += strspn(field, " -_");
        column += *column == '_';
        if (tolower((unsigned char)*field) != *column)
            return false;
        if (!*column)
            return true;
    }
}

static ebb_status try_header(row_reader *r) {
    const char *repeated = NULL;
    ebb_csv_header header = {.line = r->row_line};
    for (size_t column = 0; column < EBB_CSV_COLUMNS; column++) {
        size_t found = 0;
        for (size_t i = 0; i < r->starts.count; i++)
            if (matches_column(field_at(r, i), r->schema->columns[column]) && !found++)
                r->positions[column] = i;
        header.found += found > 0;
        if (!found && !header.missing)
            header.missing = r->schema->columns[column];
        if (found > 1)
            repeated = r->schema->columns[column];
    }
    if (header.found > r->header.found)
        r->header = header;
    if (header.missing)
        return EBB_OK;
    r->width = r->starts.count;
    return repeated ? ebb_fail(&r->err, EBB_BAD_INPUT, "two columns are named '%s'", repeated)
                    : EBB_OK;
}

static ebb_status read_row(row_reader *r) {
    const char *fields[EBB_CSV_COLUMNS];
    size_t count = r->starts.count;
    for (size_t column = 0; column < EBB_CSV_COLUMNS; column++) {
        if (r->positions[column] >= count)
            return ebb_fail(&r->err, EBB_BAD_INPUT,
                            "the row has %zu of %zu fields; is the file truncated?", count,
                            r->width);
        char *field = field_at(r, r->positions[column]);
        if (r->has_apostrophe)
            ebb_csv_unescape(field);
        fields[column] = field;
    }
    if (r->has_null)
        return ebb_fail(&r->err, EBB_BAD_INPUT, "the row holds a null byte; is the file damaged?");
    while (count > r->width && !*field_at(r, count - 1))
        count--;
    if (count > r->width)
        return ebb_fail(&r->err, EBB_BAD_INPUT, "the row has %zu fields and the header %zu", count,
                        r->width);
    return r->schema->read_row(r->context, fields, &r->err);
}

static void on_row(int ending, void *context) {
    row_reader *r = context;
    (void)ending;
    bool blank = r->text.count == r->starts.count;
    if (r->status == EBB_OK && !blank && (!r->width || r->context))
        r->status = r->width ? read_row(r) : try_header(r);
    r->text.count = r->starts.count = r->row_bytes = 0;
    r->has_null = r->has_apostrophe = false;
}

static void refuse_quote(row_reader *r) {
    r->status = ebb_fail(&r->err, EBB_BAD_INPUT,
                         "a quote opens in this row and is not closed at the end of its field");
}

/* A stray quote within a line is ordinary text. An unclosed one could swallow later rows, so a row
 * that spans lines is parsed strictly. */
static void feed_line(row_reader *r, const char *bytes, size_t count) {
    if (!r->row_bytes)
        r->row_line = r->line;
    csv_set_opts(&r->parser, CSV_REPALL_NL | (r->line > r->row_line ? CSV_STRICT : 0));
    r->row_bytes += count;
    if (r->row_bytes > MAX_ROW_BYTES)
        r->status = ebb_fail(&r->err, EBB_BAD_INPUT, "the row is over the limit of 1 MiB%s",
                             r->line > r->row_line ? "; is a quote left open?" : "");
    else if (csv_parse(&r->parser, bytes, count, on_field, on_row, r) == count)
        return;
    else if (csv_error(&r->parser) == CSV_EPARSE)
        refuse_quote(r);
    else
        r->status = ebb_fail(&r->err, EBB_NO_MEMORY, "%s", csv_strerror(csv_error(&r->parser)));
}

static void feed(row_reader *r, const char *bytes, size_t count) {
    for (size_t from = 0, i = 0; i < count && r->status == EBB_OK; r->last = bytes[i++]) {
        bool ends = bytes[i] == '\r' || bytes[i] == '\n';
        r->has_null |= !bytes[i];
        r->has_apostrophe |= bytes[i] == '\'';
        if (!ends && i + 1 < count)
            continue;
        feed_line(r, bytes + from, i + 1 - from);
        from = i + 1;
        r->line += ends && !(bytes[i] == '\n' && r->last == '\r');
    }
}

static int is_space(unsigned char c) {
    return c == ' '; /* libcsv's default would also strip tabs that separate fields */
}

static void begin(row_reader *r, const ebb_csv_schema *schema, const ebb_file_reader *input,
                  char separator, void *context) {
    *r = (row_reader){.schema = schema, .context = context, .line = 1};
    csv_init(&r->parser, CSV_REPALL_NL);
    csv_set_realloc_func(&r->parser, ebb_realloc);
    csv_set_delim(&r->parser, (unsigned char)separator);
    csv_set_space_func(&r->parser, is_space);
    size_t mark = ebb_utf8_bom_bytes(input);
    feed(r, input->bytes + mark, input->count - mark);
}

static void end(row_reader *r) {
    csv_set_opts(&r->parser, CSV_STRICT | CSV_STRICT_FINI);
    if (r->status == EBB_OK && csv_fini(&r->parser, on_field, on_row, r) != 0)
        refuse_quote(r);
    csv_free(&r->parser);
    free(r->text.at);
    free(r->starts.at);
}

ebb_csv_header ebb_csv_find_header(const ebb_csv_schema *schema, const ebb_file_reader *input) {
    ebb_csv_header best = {.missing = schema->columns[0]};
    for (const char *separator = ",;\t|"; *separator && best.missing; separator++) {
        row_reader r;
        begin(&r, schema, input, *separator, NULL);
        end(&r);
        r.header.separator = *separator;
        if (r.header.found > best.found)
            best = r.header;
    }
    return best;
}

ebb_status ebb_csv_read_rows(const ebb_csv_schema *schema, ebb_file_reader *input, void *context,
                             ebb_error *err) {
    ebb_csv_header header = ebb_csv_find_header(schema, input);
    const char *const *columns = schema->columns;
    if (header.missing)
        return ebb_fail(err, EBB_BAD_INPUT,
                        "%s, line %zu: the header has no column '%s'; it needs %s, %s, %s and %s",
                        input->path, header.line, header.missing, columns[0], columns[1],
                        columns[2], columns[3]);
    row_reader r;
    begin(&r, schema, input, header.separator, context);
    ebb_status status = EBB_OK;
    while (r.status == EBB_OK && (status = ebb_file_reader_next(input, err)) == EBB_OK &&
           input->count)
        feed(&r, input->bytes, input->count);
    end(&r);
    if (status == EBB_OK && r.status != EBB_OK)
        return ebb_fail(err, r.status, "%s, line %zu: %s", input->path, r.row_line, r.err.message);
    return status;
}

/* 1.024E+03 is exact. 1.02E+03, which a spreadsheet writes for a narrow column, has lost digits. */
static ebb_status read_scientific(const char *field, const char *column, long double number,
                                  int64_t *value, ebb_error *err) {
    const char *exponent = strpbrk(field, "eE"), *point = strchr(field, '.');
    if (number >= 0x1p63L)
        return ebb_fail(err, EBB_BAD_INPUT, "%s %.40s is too large", column, field);
    if (number > 0 && strtol(exponent + 1, NULL, 10) > (point ? exponent - point - 1 : 0))
        return ebb_fail(err, EBB_BAD_INPUT,
                        "%s '%.40s' is not a whole number in plain digits, and may have been "
                        "rounded; save it with every digit",
                        column, field);
    *value = (int64_t)number;
    return EBB_OK;
}

ebb_status ebb_csv_parse_number(const char *field, const char *column, int64_t *value,
                                ebb_error *err) {
    char *rest;
    errno = 0;
    *value = strtoll(field, &rest, 10);
    bool digits = rest != field;
    if (*rest && isdigit((unsigned char)*field) && strpbrk(field, "eE") && !strpbrk(field, "xX")) {
        char *end;
        long double number = strtold(field, &end);
        if (!*end && number == floorl(number))
            return read_scientific(field, column, number, value, err);
    }
    /* Data frames write 12 as 12.0. But 12.000 could mean twelve thousand. */
    if (strcmp(rest, ".0") == 0 || strcmp(rest, ".00") == 0)
        rest += strlen(rest);
    if (!*field)
        return ebb_fail(err, EBB_BAD_INPUT, "%s is empty, and must be a number", column);
    if (!digits || *rest)
        return ebb_fail(err, EBB_BAD_INPUT, "%s '%.40s' is not a whole number in plain digits",
                        column, field);
    if (errno || *value < 0)
        return ebb_fail(err, EBB_BAD_INPUT, "%s %.40s is %s", column, field,
                        *value < 0 ? "negative" : "too large");
    return EBB_OK;
}

ebb_status ebb_csv_parse_size(const char *field, int64_t *bytes, ebb_error *err) {
    uint64_t typed_bytes;
    if (ebb_csv_parse_number(field, "size", bytes, err) == EBB_OK)
        return EBB_OK;
    if (!field[strspn(field, "0123456789. ")] ||
        ebb_parse_size(field, &typed_bytes, &(ebb_error){0}) != EBB_OK)
        return EBB_BAD_INPUT; /* without a unit, the point in 1.024 could be a thousands separator
                               */
    *bytes = (int64_t)typed_bytes;
    return EBB_OK;
}
