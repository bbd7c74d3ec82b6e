/* A program, its plan, and a player on one of the backends. */
#ifndef EBB_TESTS_RIG_H
#define EBB_TESTS_RIG_H

#include "host/host.h"
#include "player.h"
#include "static_backend.h"

enum { STATIC, HOST, HOST_WITHOUT_PAGE_MAP, KINDS };

typedef struct {
    int kind;
    uint64_t seed;
    program code;
    ebb_script *script;
    static_backend device;
    ebb_host host;
    player player;
} rig;

void open_backend(rig *r); /* of its kind, with the script's pages */
player *start(rig *r, const ebb_script *script, uint64_t budget_bytes);

/* Closes the player and the backend, and frees the program and the script. */
void tear_down(rig *r);

ebb_script *copy_of_script(const ebb_script *script);

#endif
