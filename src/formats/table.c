#include "formats/table.h"

#include "base/memory.h"

#include <csv.h>
#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <strings.h>

typedef struct {
    const ebb_table *table;
    void *context; /* NULL while only looking for the header */
    struct csv_parser parser;
    EBB_VEC(char) text;
    EBB_VEC(size_t) starts; /* of the row's fields */
    size_t positions[EBB_TABLE_COLUMNS];
    size_t width; /* of the header; 0 until it is found */
    size_t line;
    int last_ending;
    ebb_status status;
    ebb_error err;
} reader;

static const char *field_at(const reader *r, size_t index) {
    return r->text.at + r->starts.at[index];
}

static void on_field(void *data, size_t length, void *context) {
    reader *r = context;
    const char *text = data;
    for (size_t i = 0; i < length; i++)
        r->line += text[i] == '\n';
    for (; length && isspace((unsigned char)*text); length--)
        text++;
    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    EBB_PUSH(r->starts, r->text.count);
    EBB_RESERVE(r->text, r->text.count + length + 1);
    if (length)
        memcpy(r->text.at + r->text.count, text, length);
    r->text.count += length;
    r->text.at[r->text.count++] = '\0';
}

static ebb_status try_header(reader *r) {
    const char *repeated = NULL;
    for (size_t column = 0; column < EBB_TABLE_COLUMNS; column++) {
        size_t found = 0;
        for (size_t i = 0; i < r->starts.count; i++)
            if (strcasecmp(field_at(r, i), r->table->columns[column]) == 0 && !found++)
                r->positions[column] = i;
        if (!found)
            return EBB_OK;
        if (found > 1)
            repeated = r->table->columns[column];
    }
    r->width = r->starts.count;
    return repeated ? ebb_fail(&r->err, EBB_BAD_INPUT, "two columns are named '%s'", repeated)
                    : EBB_OK;
}

static ebb_status take_row(reader *r) {
    const char *fields[EBB_TABLE_COLUMNS];
    size_t count = r->starts.count;
    for (size_t column = 0; column < EBB_TABLE_COLUMNS; column++) {
        if (r->positions[column] >= count)
            return ebb_fail(&r->err, EBB_BAD_INPUT,
                            "the row has %zu of %zu fields; is the file truncated?", count,
                            r->width);
        fields[column] = field_at(r, r->positions[column]);
    }
    while (count > r->width && !*field_at(r, count - 1))
        count--;
    if (count > r->width)
        return ebb_fail(&r->err, EBB_BAD_INPUT, "the row has %zu fields and the header %zu", count,
                        r->width);
    return r->table->take_row(r->context, fields, &r->err);
}

static void on_row(int ending, void *context) {
    reader *r = context;
    bool blank = r->text.count == r->starts.count;
    if (r->status == EBB_OK && !blank && (!r->width || r->context)) {
        r->status = r->width ? take_row(r) : try_header(r);
        if (r->status != EBB_OK)
            ebb_error_set(&r->err, "line %zu: %s", r->line, r->err.message);
    }
    r->line += !(ending == '\n' && r->last_ending == '\r' && !r->starts.count);
    r->last_ending = ending;
    r->text.count = r->starts.count = 0;
}

static void feed(reader *r, const char *bytes, size_t count) {
    if (csv_parse(&r->parser, bytes, count, on_field, on_row, r) != count && r->status == EBB_OK)
        r->status = ebb_fail(&r->err, EBB_BAD_INPUT, "line %zu: %s", r->line,
                             csv_strerror(csv_error(&r->parser)));
}

static int is_space(unsigned char c) {
    return c == ' '; /* libcsv's own test would swallow tabs that separate fields */
}

static void begin(reader *r, const ebb_table *table, const ebb_stream *stream, char separator,
                  void *context) {
    *r = (reader){.table = table, .context = context, .line = 1};
    csv_init(&r->parser, CSV_REPALL_NL);
    csv_set_delim(&r->parser, (unsigned char)separator);
    csv_set_space_func(&r->parser, is_space);
    size_t mark = ebb_utf8_mark_bytes(stream);
    feed(r, stream->bytes + mark, stream->count - mark);
}

static void end(reader *r) {
    csv_fini(&r->parser, on_field, on_row, r);
    csv_free(&r->parser);
    free(r->text.at);
    free(r->starts.at);
}

char ebb_table_separator(const ebb_table *table, const ebb_stream *stream) {
    const char *separator = ",;\t|";
    for (; *separator; separator++) {
        reader r;
        begin(&r, table, stream, *separator, NULL);
        end(&r);
        if (r.width)
            break;
    }
    return *separator;
}

ebb_status ebb_table_read(const ebb_table *table, ebb_stream *stream, void *context,
                          ebb_error *err) {
    reader r;
    begin(&r, table, stream, ebb_table_separator(table, stream), context);
    ebb_status status = EBB_OK;
    while (r.status == EBB_OK && (status = ebb_stream_next(stream, err)) == EBB_OK && stream->count)
        feed(&r, stream->bytes, stream->count);
    end(&r);
    if (status == EBB_OK && r.status != EBB_OK)
        return ebb_fail(err, r.status, "%s, %s", stream->path, r.err.message);
    return status;
}

ebb_status ebb_table_number(const char *field, const char *column, int64_t *value, ebb_error *err) {
    char *rest;
    errno = 0;
    *value = strtoll(field, &rest, 10);
    bool digits = rest != field;
    /* Data frames write 12 as 12.0. Three zeros could be a thousand. */
    if (strcmp(rest, ".0") == 0 || strcmp(rest, ".00") == 0)
        rest += strlen(rest);
    if (!*field)
        return ebb_fail(err, EBB_BAD_INPUT, "%s is empty; is the file truncated?", column);
    if (!digits || *rest)
        return ebb_fail(err, EBB_BAD_INPUT, "%s '%.40s' is not a whole number in plain digits",
                        column, field);
    if (errno || *value < 0)
        return ebb_fail(err, EBB_BAD_INPUT, "%s %.40s is %s", column, field,
                        *value < 0 ? "negative" : "too large");
    return EBB_OK;
}

void ebb_table_write_text(FILE *file, const char *text) {
    if (strpbrk(text, ",\"\r\n"))
        csv_fwrite(file, text, strlen(text));
    else
        fputs(text, file);
}
