#include "tool/report/figures/address_grid.h"

#include <math.h>
#include <string.h>

EBB_EMBED(ebb_map_script, "analysis/map.gp");

enum { SHADES = 3, MOST_BOXES = 3500 };

typedef struct {
    size_t left, right, bottom, top;
    uint8_t ink;
} box;

typedef EBB_VEC(box) boxes;

uint8_t ebb_ink(size_t series, ebb_extent extent) {
    uint64_t shade = ebb_mix(ebb_rolling_hash(extent.offset_bytes, extent.size_bytes)) % SHADES;
    return (uint8_t)((series + 1) * SHADES + shade);
}

size_t ebb_column_from(const ebb_canvas *canvas, int64_t moment) {
    size_t low = 0, high = EBB_COLUMNS;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (canvas->outline.columns[middle].moment < moment)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static size_t row_at(const ebb_canvas *canvas, uint64_t offset_bytes) {
    double row = (double)offset_bytes / (double)canvas->height_bytes * EBB_ROWS;
    return (size_t)lround(fmin(row, EBB_ROWS));
}

void ebb_paint(ebb_canvas *canvas, size_t begin_column, size_t end_column, ebb_extent extent,
               uint8_t ink) {
    size_t bottom = row_at(canvas, extent.offset_bytes);
    size_t top = row_at(canvas, extent.offset_bytes + extent.size_bytes);
    for (size_t column = begin_column; bottom < top && column < end_column; column++)
        memset(&canvas->cells[column][bottom], ink, top - bottom);
}

/* Of several columns, the fullest stands for all. */
static void read_column(const ebb_canvas *canvas, size_t left, size_t right, size_t stride,
                        bool shaded, uint8_t *inks) {
    const ebb_sample *samples = canvas->outline.columns;
    size_t column = left;
    for (size_t other = left; other < right; other++)
        column = samples[other].high_bytes > samples[column].high_bytes ? other : column;
    for (size_t row = 0; row < EBB_ROWS; row++) {
        size_t middle = row / stride * stride + stride / 2;
        uint8_t ink = canvas->cells[column][EBB_MIN(middle, EBB_ROWS - 1)];
        inks[row] = shaded ? ink : ink / SHADES * SHADES;
    }
}

/* A run of one ink in a column widens the box to its left, if that is just as high. */
static void find_boxes(const ebb_canvas *canvas, size_t stride, bool shaded, boxes *found) {
    size_t latest[EBB_ROWS] = {0}; /* by bottom row, counted from 1 */
    found->count = 0;
    for (size_t left = 0; left < EBB_COLUMNS; left += stride) {
        size_t right = EBB_MIN(left + stride, EBB_COLUMNS);
        uint8_t inks[EBB_ROWS];
        read_column(canvas, left, right, (stride + 1) / 2, shaded, inks);
        for (size_t bottom = 0, top = 0; bottom < EBB_ROWS; bottom = top) {
            while (top < EBB_ROWS && inks[top] == inks[bottom])
                top++;
            box *beside = latest[bottom] ? &found->at[latest[bottom] - 1] : NULL;
            if (beside && beside->right == left && beside->top == top &&
                beside->ink == inks[bottom]) {
                beside->right = right;
            } else if (inks[bottom]) {
                EBB_PUSH(*found, {left, right, bottom, top, inks[bottom]});
                latest[bottom] = found->count;
            }
        }
    }
}

static ebb_cell offset_cell(const ebb_canvas *canvas, size_t row) {
    return EBB_NUMBER_CELL(llroundl((long double)canvas->height_bytes * row / EBB_ROWS));
}

void ebb_put_canvas(const ebb_canvas *canvas, const char *const *series, ebb_figure *figure) {
    static const ebb_column columns[] = {
        {"series", "", EBB_CELL_TEXT},        {"begin_ns", "", EBB_CELL_NS},
        {"end_ns", "", EBB_CELL_NS},          {"begin_position", "", EBB_CELL_COUNT},
        {"end_position", "", EBB_CELL_COUNT}, {"low_bytes", "", EBB_CELL_BYTES},
        {"high_bytes", "", EBB_CELL_BYTES},   {"shade", "", EBB_CELL_COUNT}};
    const ebb_axis *axis = &canvas->outline.axis;
    boxes found = {0};
    for (size_t attempt = 0; !attempt || found.count > MOST_BOXES; attempt++)
        find_boxes(canvas, attempt < 3 ? attempt + 1 : attempt - 1, attempt < 3, &found);
    figure->script = ebb_map_script;
    ebb_sheet *sheet = EBB_FIGURE(figure, canvas->height_bytes, columns);
    EBB_EACH (b, found)
        EBB_ROW(sheet, EBB_TEXT_CELL(series[b->ink / SHADES - 1]), ebb_time_cell(axis, b->left),
                ebb_time_cell(axis, b->right), ebb_position_cell(axis, b->left),
                ebb_position_cell(axis, b->right), offset_cell(canvas, b->bottom),
                offset_cell(canvas, b->top), EBB_NUMBER_CELL(b->ink % SHADES));
    free(found.at);
    ebb_set_axis(figure, "map", axis);
    ebb_set_size(figure, "span", canvas->height_bytes);
}
