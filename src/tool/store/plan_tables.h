/* Saves and loads plan files: SQLite databases that hold one or more plans, each with the cycle
 * that it was made for. docs/formats.md gives the schema. */
#ifndef EBB_TOOL_STORE_PLAN_TABLES_H
#define EBB_TOOL_STORE_PLAN_TABLES_H

#include "tool/plan/plans_by_rank.h"
#include "tool/store/database.h"

ebb_status ebb_plan_set_save(const ebb_plan_set *set, const ebb_output *out, ebb_error *err);

/* Loads and validates plans into an empty set. Free the set even if `db` has failed. */
void ebb_plan_set_load(ebb_db *db, ebb_plan_set *set);

/* A hash of a plan's swaps. It is stored when `run --validate` passes, so that editing the plan
 * cancels the validation. */
ebb_text ebb_plan_validation_hash(const ebb_plan *plan);

#endif
