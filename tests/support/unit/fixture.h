/* The fixture of the runtime's tests: a random program, its compiled plan, and a checked runner on
 * one of the backends. */
#ifndef EBB_TESTS_FIXTURE_H
#define EBB_TESTS_FIXTURE_H

#include "checked_runner.h"
#include "lib/host/backend.h"
#include "static_backend.h"

enum { STATIC, HOST, HOST_WITHOUT_PAGE_MAP, KINDS };

typedef struct {
    int kind;
    uint64_t seed;
    program code;
    ebb_compiled_plan *compiled;
    static_backend device;
    ebb_host host;
    checked_runner runner;
} fixture;

void fixture_open_backend(fixture *r); /* of its kind, with the plan's pages */
checked_runner *start(fixture *r, const ebb_compiled_plan *compiled, uint64_t budget_bytes);

/* Closes the runner and the backend, and frees the program and the plan. */
void fixture_close(fixture *r);

ebb_compiled_plan *copy_of_plan(const ebb_compiled_plan *compiled);

#endif
