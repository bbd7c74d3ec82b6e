#include "fixture.h"

#include "suites.h"

#include <string.h>
#include <unistd.h>

ebb_compiled_plan *copy_of_plan(const ebb_compiled_plan *compiled) {
    return memcpy(ebb_calloc(1, compiled->total_bytes), compiled, compiled->total_bytes);
}

void fixture_open_backend(fixture *r) {
    ebb_error err;
    if (r->kind == STATIC)
        static_backend_open(&r->device, r->compiled->page_bytes, r->seed);
    else
        ck_assert_msg(!ebb_host_open(&r->host, r->compiled->page_bytes, &err), "%s", err.message);
    if (r->kind == HOST_WITHOUT_PAGE_MAP) {
        close(r->host.pagemap_fd);
        r->host.pagemap_fd = -1;
    }
}

checked_runner *start(fixture *r, const ebb_compiled_plan *compiled, uint64_t budget_bytes) {
    runner_open(&r->runner, r->kind == STATIC ? &r->device.backend : &r->host.backend, compiled,
                budget_bytes, r->seed);
    return &r->runner;
}

void fixture_close(fixture *r) {
    runner_close(&r->runner);
    if (r->kind == STATIC)
        static_backend_close(&r->device);
    else
        ebb_host_close(&r->host);
    free(r->compiled);
    free(r->code.step.at);
}
