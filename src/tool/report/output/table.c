#include "tool/report/output/table.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

ebb_table *ebb_table_add(ebb_table_list *tables, const char *name, const char *title,
                         const ebb_column *columns, size_t width) {
    EBB_PUSH(*tables, {name, title, columns, .width = width});
    return &tables->at[tables->count - 1];
}

void ebb_table_add_row(ebb_table *table, const ebb_cell *row) {
    for (size_t i = 0; i < table->width; i++)
        EBB_PUSH(table->cells, {row[i].number, row[i].text ? ebb_format("%s", row[i].text) : NULL});
}

const ebb_table *ebb_table_find(const ebb_table_list *tables, const char *name) {
    EBB_EACH (table, *tables)
        if (strcmp(table->name, name) == 0 && table->cells.count)
            return table;
    return NULL;
}

void ebb_table_list_free(ebb_table_list *tables) {
    EBB_EACH (table, *tables) {
        EBB_EACH (cell, table->cells)
            free((char *)cell->text);
        free(table->cells.at);
    }
    free(tables->at);
    *tables = (ebb_table_list){0};
}

bool ebb_table_uses_column(const ebb_table *table, size_t column) {
    for (size_t i = column; i < table->cells.count; i += table->width)
        if (table->cells.at[i].text || table->cells.at[i].number != EBB_UNKNOWN)
            return true;
    return false;
}

ebb_cell ebb_share_cell(double part, double whole) {
    return EBB_NUMBER_CELL(whole > 0 && fabs(part / whole) < 1e12 ? llround(1e6 * part / whole)
                                                                  : EBB_UNKNOWN);
}

const char *ebb_cell_text(ebb_cell cell, ebb_cell_type type, ebb_text *scratch) {
    if (cell.text)
        return cell.text;
    if (cell.number == EBB_UNKNOWN)
        return ebb_is_text(type) ? "" : "-";
    const char *sign = cell.number < 0 ? "-" : "";
    int64_t amount = llabs(cell.number);
    char *text = scratch->text;
    size_t room = sizeof scratch->text;
    if (type == EBB_CELL_BYTES)
        snprintf(text, room, "%s%.30s", sign, ebb_size_text((uint64_t)amount).text);
    else if (type == EBB_CELL_NS)
        snprintf(text, room, "%s%.30s", sign, ebb_duration_text(amount).text);
    else if (type == EBB_CELL_RATE)
        snprintf(text, room, "%.2f GB/s", (double)cell.number / 1e9);
    else if (type == EBB_CELL_SHARE && cell.number >= INT64_C(1000) * 1000 * 1000)
        snprintf(text, room, ">99999%%");
    else if (type == EBB_CELL_SHARE)
        snprintf(text, room, "%.1f%%", (double)cell.number / 1e4);
    else
        snprintf(text, room, "%" PRId64, cell.number);
    return text;
}
