/* Plans in SQLite, each with the cycle that it is for. docs/formats.md gives the schema. */
#ifndef EBB_TOOL_STORE_PLAN_TABLES_H
#define EBB_TOOL_STORE_PLAN_TABLES_H

#include "tool/plan/plan_set.h"
#include "tool/store/database.h"

ebb_status ebb_plan_set_save(const ebb_plan_set *set, const ebb_output *out, ebb_error *err);

/* Loads and validates into an empty set. Free it whether or not db has failed. */
void ebb_plan_set_load(ebb_db *db, ebb_plan_set *set);

/* Names what was validated, so that a stamp does not outlast an edit. */
ebb_text ebb_plan_validation_hash(const ebb_plan *plan);

#endif
