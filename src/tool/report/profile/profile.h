/* The profile of a trace: where its memory and time went, independent of any plan. It is what
 * `ebbtide info` prints. */
#ifndef EBB_TOOL_REPORT_PROFILE_PROFILE_H
#define EBB_TOOL_REPORT_PROFILE_PROFILE_H

#include "tool/diagnosis/diagnosis.h"
#include "tool/planner/planner.h"
#include "tool/report/output/document.h"
#include "tool/report/profile/gpu_profile.h"

#define EBB_TOP_ROWS 20 /* in a table of the largest items */
#define EBB_OLDER_SITE "(before the trace)"

/* The columns of the tables "sites", "operators" and "leaks"; "kinds" lacks the last. */
enum { EBB_SITE_BYTES, EBB_SITE_SHARE, EBB_SITE_BLOCKS, EBB_SITE_KIND, EBB_SITE_NAME };

/* Borrows the analyzed trace, and must not be moved. */
typedef struct {
    const ebb_analyzed_trace *analyzed;
    ebb_diagnosis diagnosis;
    ebb_gpu_profile gpu;
} ebb_profile;

void ebb_profile_make(const ebb_analyzed_trace *analyzed, ebb_profile *profile);
void ebb_profile_free(ebb_profile *profile);

/* Adds the facts, tables and notes, but no verdict. */
void ebb_add_profile_sections(const ebb_profile *profile, ebb_document *document);

/* Individual sections. */
void ebb_add_diagnosis(const ebb_profile *profile, ebb_lines *verdict);
void ebb_add_peak_summary(const ebb_table_list *tables, ebb_lines *verdict);
void ebb_add_trace_notes(const ebb_analyzed_trace *analyzed, ebb_lines *notes);
void ebb_add_memory_tables(const ebb_profile *profile, ebb_table_list *tables);
void ebb_add_time_tables(const ebb_profile *profile, ebb_table_list *tables);
void ebb_add_variants_table(const ebb_analyzed_trace *analyzed, ebb_table_list *tables);

/* `plan` is the winner at a single budget, or NULL. */
void ebb_add_variants_notes(const ebb_analyzed_trace *analyzed, const ebb_plan *plan,
                            ebb_lines *notes);

/* Adds what changed between two traces; the verdict gets one line. */
void ebb_add_difference(const ebb_profile *before, const ebb_profile *after,
                        ebb_document *document);

/* Adds one table of 1 to `max_rows` rows that summarizes the three difference tables in `whole`:
 * the peak load, the kinds and sites that changed it most, and the other figures. */
void ebb_add_difference_summary(const ebb_table_list *whole, size_t max_rows,
                                ebb_table_list *tables);

/* The keys of `info`, into an open object. */
void ebb_profile_json(const ebb_profile *profile, yajl_gen json);
void ebb_diagnosis_json(const ebb_profile *profile, yajl_gen json);

/* A hash of the events, so a file and its import have the same one. */
ebb_text ebb_trace_hash(const ebb_trace *trace);

/* The highest load of the steady steps. */
uint64_t ebb_steady_peak_bytes(const ebb_analyzed_trace *analyzed);

uint64_t ebb_bytes_with_lifetime(const ebb_cycle *cycle, ebb_lifetime_kind life);

/* The source line that allocated a block, or else a placeholder such as "(no stack)". */
const char *ebb_site_name(const ebb_trace *trace, const ebb_block *block);

/* The lines that leak; else the lines, or else the ops, that hold most at the peak; or NULL. */
const ebb_table *ebb_main_sites(const ebb_table_list *tables);

/* The end of a long site, from a slash on. */
const char *ebb_short_site(const char *site);

/* Such as "the private pool (1, 0) of a CUDA graph". Release with free. */
char *ebb_pool_description(const ebb_trace *trace, const ebb_free_memory *free);

extern const char *const ebb_steps_kind_names[EBB_STEPS_KINDS];

#endif
