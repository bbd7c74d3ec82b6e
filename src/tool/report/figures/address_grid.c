#include "tool/report/figures/address_grid.h"

#include "base/binary_search.h"

#include <math.h>
#include <string.h>

EBB_EMBED_FILE(ebb_map_script, "analysis/address_map.gp");

enum { SHADES = 3, MAX_BOXES = 3500 };

typedef struct {
    size_t left, right, bottom, top;
    uint8_t colour;
} grid_box;

typedef EBB_VEC(grid_box) grid_boxes;

uint8_t ebb_grid_colour(size_t series, ebb_extent extent) {
    uint64_t shade = ebb_mix(ebb_rolling_hash(extent.offset_bytes, extent.size_bytes)) % SHADES;
    return (uint8_t)((series + 1) * SHADES + shade);
}

size_t ebb_grid_column_from(const ebb_address_grid *grid, int64_t moment) {
    return EBB_PARTITION_POINT(i, EBB_CURVE_COLUMNS, grid->curve.columns[i].moment < moment);
}

static size_t row_at(const ebb_address_grid *grid, uint64_t offset_bytes) {
    double row = (double)offset_bytes / (double)grid->height_bytes * EBB_GRID_ROWS;
    return (size_t)lround(fmin(row, EBB_GRID_ROWS));
}

void ebb_grid_paint(ebb_address_grid *grid, size_t begin_column, size_t end_column,
                    ebb_extent extent, uint8_t colour) {
    size_t bottom = row_at(grid, extent.offset_bytes);
    size_t top = row_at(grid, extent.offset_bytes + extent.size_bytes);
    for (size_t column = begin_column; bottom < top && column < end_column; column++)
        memset(&grid->cells[column][bottom], colour, top - bottom);
}

/* Reads columns [left, right) as one, taken from the fullest of them. */
static void read_column(const ebb_address_grid *grid, size_t left, size_t right, size_t stride,
                        bool shaded, uint8_t *colours) {
    const ebb_curve_sample *samples = grid->curve.columns;
    size_t column = left;
    for (size_t other = left; other < right; other++)
        column = samples[other].high_bytes > samples[column].high_bytes ? other : column;
    for (size_t row = 0; row < EBB_GRID_ROWS; row++) {
        size_t middle = row / stride * stride + stride / 2;
        uint8_t colour = grid->cells[column][EBB_MIN(middle, EBB_GRID_ROWS - 1)];
        colours[row] = shaded ? colour : colour / SHADES * SHADES;
    }
}

/* A vertical run of one colour extends the box to its left, if that covers the same rows. */
static void find_boxes(const ebb_address_grid *grid, size_t stride, bool shaded,
                       grid_boxes *found) {
    size_t latest[EBB_GRID_ROWS] = {0}; /* by bottom row, counted from 1 */
    found->count = 0;
    for (size_t left = 0; left < EBB_CURVE_COLUMNS; left += stride) {
        size_t right = EBB_MIN(left + stride, EBB_CURVE_COLUMNS);
        uint8_t colours[EBB_GRID_ROWS];
        read_column(grid, left, right, (stride + 1) / 2, shaded, colours);
        for (size_t bottom = 0, top = 0; bottom < EBB_GRID_ROWS; bottom = top) {
            while (top < EBB_GRID_ROWS && colours[top] == colours[bottom])
                top++;
            grid_box *beside = latest[bottom] ? &found->at[latest[bottom] - 1] : NULL;
            if (beside && beside->right == left && beside->top == top &&
                beside->colour == colours[bottom]) {
                beside->right = right;
            } else if (colours[bottom]) {
                EBB_PUSH(*found, {left, right, bottom, top, colours[bottom]});
                latest[bottom] = found->count;
            }
        }
    }
}

static ebb_cell offset_cell(const ebb_address_grid *grid, size_t row) {
    return EBB_NUMBER_CELL(llroundl((long double)grid->height_bytes * row / EBB_GRID_ROWS));
}

void ebb_grid_to_figure(const ebb_address_grid *grid, const char *const *series,
                        ebb_figure *figure) {
    static const ebb_column columns[] = {
        {"series", "", EBB_CELL_TEXT},        {"begin_ns", "", EBB_CELL_NS},
        {"end_ns", "", EBB_CELL_NS},          {"begin_position", "", EBB_CELL_COUNT},
        {"end_position", "", EBB_CELL_COUNT}, {"low_bytes", "", EBB_CELL_BYTES},
        {"high_bytes", "", EBB_CELL_BYTES},   {"shade", "", EBB_CELL_COUNT}};
    const ebb_axis *axis = &grid->curve.axis;
    grid_boxes found = {0};
    for (size_t attempt = 0; !attempt || found.count > MAX_BOXES; attempt++)
        find_boxes(grid, attempt < 3 ? attempt + 1 : attempt - 1, attempt < 3, &found);
    figure->script = ebb_map_script;
    ebb_table *table = EBB_BEGIN_FIGURE(figure, grid->height_bytes, columns);
    EBB_EACH (b, found)
        EBB_ADD_ROW(table, EBB_TEXT_CELL(series[b->colour / SHADES - 1]),
                    ebb_time_cell(axis, b->left), ebb_time_cell(axis, b->right),
                    ebb_position_cell(axis, b->left), ebb_position_cell(axis, b->right),
                    offset_cell(grid, b->bottom), offset_cell(grid, b->top),
                    EBB_NUMBER_CELL(b->colour % SHADES));
    free(found.at);
    ebb_figure_set_axis(figure, "map", axis);
    ebb_figure_set_size(figure, "span", grid->height_bytes);
}
