#include "tool/report/output/csv_and_json.h"

#include "base/text.h"
#include "tool/import/csv/csv_reader.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

static ebb_text number_text(int64_t number, ebb_cell_type type) {
    ebb_text out;
    if (type == EBB_CELL_SHARE)
        snprintf(out.text, sizeof out.text, "%.6f", (double)number / 1e6);
    else
        snprintf(out.text, sizeof out.text, "%" PRId64, number);
    return out;
}

static void write_text(const char *text, FILE *file) {
    char *escaped = ebb_escape_invalid_utf8(text);
    ebb_csv_write_field(file, escaped);
    free(escaped);
}

void ebb_table_csv(const ebb_table *table, FILE *file) {
    assert(table->width);
    for (size_t i = 0; i < table->width; i++)
        fprintf(file, "%s%c", table->columns[i].key, i + 1 < table->width ? ',' : '\n');
    for (size_t i = 0; i < table->cells.count; i++) {
        ebb_cell cell = table->cells.at[i];
        if (cell.number != EBB_UNKNOWN)
            fputs(number_text(cell.number, table->columns[i % table->width].type).text, file);
        else if (cell.text)
            write_text(cell.text, file);
        fputc((i + 1) % table->width ? ',' : '\n', file);
    }
}

static void put_row(const ebb_table *table, const ebb_cell *row, yajl_gen json) {
    ebb_json_object(json, NULL);
    for (size_t i = 0; i < table->width; i++) {
        if (row[i].number == EBB_UNKNOWN) {
            ebb_json_text(json, table->columns[i].key, row[i].text);
            continue;
        }
        ebb_text number = number_text(row[i].number, table->columns[i].type);
        ebb_json_text(json, NULL, table->columns[i].key);
        yajl_gen_number(json, number.text, strlen(number.text));
    }
    yajl_gen_map_close(json);
}

void ebb_table_json(const ebb_table *table, yajl_gen json) {
    for (size_t i = 0; i < table->cells.count; i += table->width)
        put_row(table, &table->cells.at[i], json);
}

static void put_lines(const char *key, const ebb_lines *lines, yajl_gen json) {
    ebb_json_array(json, key);
    EBB_EACH (line, *lines)
        ebb_json_text(json, NULL, *line);
    yajl_gen_array_close(json);
}

void ebb_document_json(const ebb_document *document, yajl_gen json) {
    put_lines("verdict", &document->verdict, json);
    put_lines("remedies", &document->remedies, json);
    ebb_json_text(json, "next", document->next);
    put_lines("notes", &document->notes, json);
    put_lines("missing", &document->missing, json);
    ebb_json_object(json, "tables");
    EBB_EACH (table, document->tables) {
        if (!table->cells.count)
            continue;
        ebb_json_array(json, table->name);
        ebb_table_json(table, json);
        yajl_gen_array_close(json);
    }
    yajl_gen_map_close(json);
}
