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
    char *spelt = ebb_escape_invalid_utf8(text);
    ebb_csv_write_field(file, spelt);
    free(spelt);
}

void ebb_sheet_csv(const ebb_sheet *sheet, FILE *file) {
    assert(sheet->width);
    for (size_t i = 0; i < sheet->width; i++)
        fprintf(file, "%s%c", sheet->columns[i].key, i + 1 < sheet->width ? ',' : '\n');
    for (size_t i = 0; i < sheet->cells.count; i++) {
        ebb_cell cell = sheet->cells.at[i];
        if (cell.number != EBB_UNKNOWN)
            fputs(number_text(cell.number, sheet->columns[i % sheet->width].type).text, file);
        else if (cell.text)
            write_text(cell.text, file);
        fputc((i + 1) % sheet->width ? ',' : '\n', file);
    }
}

static void put_row(const ebb_sheet *sheet, const ebb_cell *row, yajl_gen json) {
    ebb_json_object(json, NULL);
    for (size_t i = 0; i < sheet->width; i++) {
        if (row[i].number == EBB_UNKNOWN) {
            ebb_json_text(json, sheet->columns[i].key, row[i].text);
            continue;
        }
        ebb_text number = number_text(row[i].number, sheet->columns[i].type);
        ebb_json_text(json, NULL, sheet->columns[i].key);
        yajl_gen_number(json, number.text, strlen(number.text));
    }
    yajl_gen_map_close(json);
}

void ebb_sheet_json(const ebb_sheet *sheet, yajl_gen json) {
    for (size_t i = 0; i < sheet->cells.count; i += sheet->width)
        put_row(sheet, &sheet->cells.at[i], json);
}

static void put_lines(const char *key, const ebb_lines *lines, yajl_gen json) {
    ebb_json_array(json, key);
    EBB_EACH (line, *lines)
        ebb_json_text(json, NULL, *line);
    yajl_gen_array_close(json);
}

void ebb_brief_json(const ebb_brief *brief, yajl_gen json) {
    put_lines("verdict", &brief->verdict, json);
    ebb_json_text(json, "next", brief->next);
    put_lines("notes", &brief->notes, json);
    put_lines("missing", &brief->missing, json);
    ebb_json_object(json, "tables");
    EBB_EACH (sheet, brief->sheets) {
        if (!sheet->cells.count)
            continue;
        ebb_json_array(json, sheet->name);
        ebb_sheet_json(sheet, json);
        yajl_gen_array_close(json);
    }
    yajl_gen_map_close(json);
}
