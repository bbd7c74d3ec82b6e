/* Text in a CSV cell. A spreadsheet runs a cell that begins with = + - or @, quoted or not, so such
 * text is guarded with an apostrophe, which our reader takes off again. */
#ifndef EBB_TOOL_IMPORT_CSV_CSV_ESCAPE_H
#define EBB_TOOL_IMPORT_CSV_CSV_ESCAPE_H

#include <stdio.h>

/* Writes a field, guarded and quoted as it needs. A terminal gets no control characters. */
void ebb_csv_write_field(FILE *file, const char *text);

/* Removes the guards, in place. */
void ebb_csv_unescape(char *text);

#endif
