/* The profile of a trace, before any strategy. */
#ifndef EBB_TOOL_REPORT_PROFILE_PROFILE_H
#define EBB_TOOL_REPORT_PROFILE_PROFILE_H

#include "tool/diagnosis/diagnosis.h"
#include "tool/planner/planner.h"
#include "tool/report/output/document.h"
#include "tool/report/profile/gpu_profile.h"

#define EBB_SHEET_ROWS 20 /* of a table of the largest */

/* The columns of the sheets "sites" and "leaks"; "kinds" lacks the last. */
enum { EBB_SITE_BYTES, EBB_SITE_SHARE, EBB_SITE_BLOCKS, EBB_SITE_KIND, EBB_SITE_NAME };

/* It borrows the study, and must not be moved. */
typedef struct {
    const ebb_analyzed_trace *study;
    ebb_diagnosis diagnosis;
    ebb_gpu_profile gpu;
} ebb_profile;

void ebb_profile_make(const ebb_analyzed_trace *study, ebb_profile *profile);
void ebb_profile_free(ebb_profile *profile);

/* Adds all but the verdict. */
void ebb_profile_brief(const ebb_profile *profile, ebb_brief *brief);

/* Its parts. */
void ebb_add_cause(const ebb_profile *profile, ebb_lines *verdict);
void ebb_add_peak_summary(const ebb_sheets *sheets, ebb_lines *verdict);
void ebb_add_study_notes(const ebb_analyzed_trace *study, ebb_lines *notes);
void ebb_add_memory_sheets(const ebb_profile *profile, ebb_sheets *sheets);
void ebb_add_work_sheets(const ebb_profile *profile, ebb_sheets *sheets);
void ebb_add_parts_sheet(const ebb_analyzed_trace *study, ebb_sheets *sheets);

/* `plan` is the winner at a single budget, or NULL. */
void ebb_add_parts_notes(const ebb_analyzed_trace *study, const ebb_plan *plan, ebb_lines *notes);

/* Adds what changed between two traces; the verdict gets one line. */
void ebb_add_difference(const ebb_profile *before, const ebb_profile *after, ebb_brief *brief);

/* Adds one sheet, of at least 1 row and at most so many, that stands for the three of a difference
 * in `whole`: the peak load, the kinds and sites that changed it most, and the other figures. */
void ebb_add_difference_digest(const ebb_sheets *whole, size_t most_rows, ebb_sheets *sheets);

/* The keys of `info`, into an open object. */
void ebb_profile_json(const ebb_profile *profile, yajl_gen json);
void ebb_diagnosis_json(const ebb_profile *profile, yajl_gen json);

/* Of its events, so it is the same for a file and its import. */
ebb_text ebb_trace_hash(const ebb_trace *trace);

uint64_t ebb_life_bytes(const ebb_cycle *cycle, ebb_lifetime_kind life);

/* A site's name, or else what is known of where such a block came from. */
const char *ebb_site_name(const ebb_trace *trace, const ebb_block *block);

extern const char *const ebb_steps_kind_names[EBB_STEPS_KINDS];

#endif
