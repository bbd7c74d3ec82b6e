/* Plans in SQLite, each with the cycle that it is for. docs/formats.md gives the schema. */
#ifndef EBB_STORE_PLANS_H
#define EBB_STORE_PLANS_H

#include "plan/plan.h"
#include "store/db.h"

ebb_status ebb_plan_save(const ebb_plan *plan, const ebb_output *out, ebb_error *err);

/* Loads and validates. The plan borrows the cycle; free both, whether or not db has failed. */
void ebb_plan_load(ebb_db *db, ebb_cycle *cycle, ebb_plan *plan);

#endif
