#include "rig.h"

#include "suites.h"

#include <string.h>
#include <unistd.h>

ebb_script *copy_of_script(const ebb_script *script) {
    return memcpy(ebb_zeroed(1, script->total_bytes), script, script->total_bytes);
}

void open_backend(rig *r) {
    ebb_error err;
    if (r->kind == STATIC)
        static_backend_open(&r->device, r->script->page_bytes, r->seed);
    else
        ck_assert_msg(!ebb_host_open(&r->host, r->script->page_bytes, &err), "%s", err.message);
    if (r->kind == HOST_WITHOUT_PAGE_MAP) {
        close(r->host.pagemap_fd);
        r->host.pagemap_fd = -1;
    }
}

player *start(rig *r, const ebb_script *script, uint64_t budget_bytes) {
    player_open(&r->player, r->kind == STATIC ? &r->device.backend : &r->host.backend, script,
                budget_bytes, r->seed);
    return &r->player;
}

void tear_down(rig *r) {
    player_close(&r->player);
    if (r->kind == STATIC)
        static_backend_close(&r->device);
    else
        ebb_host_close(&r->host);
    free(r->script);
    free(r->code.step.at);
}
