/* A map of addresses by time, as a grid of inks. A cell shows what was at its middle address at its
 * column's moment, so the size of the figure does not depend on that of the trace. */
#ifndef EBB_TOOL_REPORT_FIGURES_ADDRESS_GRID_H
#define EBB_TOOL_REPORT_FIGURES_ADDRESS_GRID_H

#include "tool/report/figures/downsample.h"

enum { EBB_ROWS = 400 };

/* Release with free. */
typedef struct {
    ebb_outline outline;
    uint64_t height_bytes;
    uint8_t cells[EBB_COLUMNS][EBB_ROWS]; /* 0 is blank */
} ebb_canvas;

/* Neighbours of one series are told apart by a shade, which follows from where they lie. */
uint8_t ebb_ink(size_t series, ebb_extent extent);

/* The first column whose moment is not before this one. */
size_t ebb_column_from(const ebb_canvas *canvas, int64_t moment);

void ebb_paint(ebb_canvas *canvas, size_t begin_column, size_t end_column, ebb_extent extent,
               uint8_t ink);

/* Begins the figure, with the canvas as rectangles. If they are too many, it drops the shades and
 * then takes fewer columns and rows. */
void ebb_put_canvas(const ebb_canvas *canvas, const char *const *series, ebb_figure *figure);

#endif
