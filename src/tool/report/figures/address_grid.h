/* A fixed-size grid of addresses against time, on which the address maps are painted. A cell shows
 * what was at its middle address at its column's moment, so a figure's size does not depend on the
 * trace's. */
#ifndef EBB_TOOL_REPORT_FIGURES_ADDRESS_GRID_H
#define EBB_TOOL_REPORT_FIGURES_ADDRESS_GRID_H

#include "tool/report/figures/downsample.h"

enum { EBB_GRID_ROWS = 400 };

/* Release with free. */
typedef struct {
    ebb_curve curve;
    uint64_t height_bytes;
    uint8_t cells[EBB_CURVE_COLUMNS][EBB_GRID_ROWS]; /* 0 is blank */
} ebb_address_grid;

/* A cell's value: the series, and a shade hashed from the extent so that neighbouring blocks
 * differ. */
uint8_t ebb_grid_colour(size_t series, ebb_extent extent);

/* The first column whose moment is not before this one. */
size_t ebb_grid_column_from(const ebb_address_grid *grid, int64_t moment);

void ebb_grid_paint(ebb_address_grid *grid, size_t begin_column, size_t end_column,
                    ebb_extent extent, uint8_t colour);

/* Begins the figure, with the grid as rectangles. If there are too many, it drops the shades and
 * then lowers the resolution. */
void ebb_grid_to_figure(const ebb_address_grid *grid, const char *const *series,
                        ebb_figure *figure);

#endif
