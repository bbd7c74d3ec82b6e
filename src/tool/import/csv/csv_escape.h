/* Escaping text in CSV fields. A spreadsheet runs a cell that starts with = + - or @ as a formula,
 * even if quoted, so such text is written after an apostrophe, which the reader removes. */
#ifndef EBB_TOOL_IMPORT_CSV_CSV_ESCAPE_H
#define EBB_TOOL_IMPORT_CSV_CSV_ESCAPE_H

#include <stdio.h>

/* Writes a field, escaped and quoted as needed. Control characters are replaced on a terminal. */
void ebb_csv_write_field(FILE *file, const char *text);

/* Removes the escaping apostrophes in place. */
void ebb_csv_unescape(char *text);

#endif
