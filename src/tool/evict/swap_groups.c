#include "tool/evict/swap_groups.h"

#include "base/binary_search.h"
#include "base/hash_map.h"

/* A group has at most these bytes, and at most this fraction of the peak load. */
enum { MAX_GROUP_BYTES = 4 << 20, PEAK_PER_GROUP = 64 };

/* Ops are near if they are within this fraction of a step's ops. */
enum { STEP_PER_NEAR = 16 };

/* A block looks for its group among this many of the latest. */
enum { OPEN_GROUPS = 16 };

typedef EBB_VEC(uint32_t) op_list;

typedef struct {
    uint32_t leader, member_count;
    uint64_t size_bytes;
    /* Of its members: the first and the last tick at which one is allocated, and is freed. */
    uint32_t births[2], deaths[2];
    op_list uses;
} group;

typedef struct {
    const ebb_cycle *cycle;
    uint64_t max_bytes;
    uint32_t near_ops;
    EBB_VEC(group) groups;
} grouper;

static uint64_t paged_bytes(const ebb_cycle *cycle, const ebb_cycle_block *block) {
    return ebb_round_up(block->size_bytes, cycle->page_bytes);
}

static uint32_t ops_between(const ebb_cycle *cycle, uint32_t tick, uint32_t other) {
    return ebb_ops_before(cycle, EBB_MAX(tick, other)) -
           ebb_ops_before(cycle, EBB_MIN(tick, other));
}

/* A member outlasts the ops in which its group's members are allocated and freed. */
static bool may_join(const grouper *g, const ebb_cycle_block *block) {
    return ebb_is_swappable(g->cycle, block) && 2 * paged_bytes(g->cycle, block) <= g->max_bytes &&
           !block->size_varies && !block->scanned && !block->rebuilt && !block->rebuilt_as &&
           ops_between(g->cycle, block->birth_tick, block->death_tick) > 2 * g->near_ops + 2;
}

/* Whether each use of one block is near some use of the other. */
static bool has_near_uses(const grouper *g, const ebb_cycle_block *one,
                          const ebb_cycle_block *other) {
    const uint32_t *uses = g->cycle->uses.at;
    for (uint32_t i = 0, k = 0; i < one->use_count; i++) {
        uint32_t op = uses[one->first_use + i];
        while (k < other->use_count && uses[other->first_use + k] + g->near_ops < op)
            k++;
        if (k == other->use_count || uses[other->first_use + k] > op + g->near_ops)
            return false;
    }
    return true;
}

static bool belongs(const grouper *g, const group *to, const ebb_cycle_block *block) {
    const ebb_cycle *cycle = g->cycle;
    const ebb_cycle_block *leader = &cycle->blocks.at[to->leader];
    return leader->life == block->life &&
           to->size_bytes + paged_bytes(cycle, block) <= g->max_bytes &&
           ops_between(cycle, leader->birth_tick, block->birth_tick) <= g->near_ops &&
           ops_between(cycle, leader->death_tick, block->death_tick) <= g->near_ops &&
           EBB_MAX(to->deaths[1], block->death_tick) - EBB_MIN(to->births[0], block->birth_tick) <=
               cycle->buffer_copies * cycle->tick_count &&
           has_near_uses(g, block, leader) && has_near_uses(g, leader, block);
}

static group *group_for(grouper *g, const ebb_cycle_block *block) {
    for (size_t i = g->groups.count; i-- > 0 && g->groups.count - i <= OPEN_GROUPS;)
        if (belongs(g, &g->groups.at[i], block))
            return &g->groups.at[i];
    EBB_PUSH(g->groups, {(uint32_t)(block - g->cycle->blocks.at), .births = {UINT32_MAX, 0},
                         .deaths = {UINT32_MAX, 0}});
    return &g->groups.at[g->groups.count - 1];
}

static void widen(uint32_t ticks[2], uint32_t tick) {
    ticks[0] = EBB_MIN(ticks[0], tick);
    ticks[1] = EBB_MAX(ticks[1], tick);
}

/* Returns the leader. */
static uint32_t join(grouper *g, const ebb_cycle_block *block) {
    group *own = group_for(g, block);
    own->member_count++;
    own->size_bytes += paged_bytes(g->cycle, block);
    widen(own->births, block->birth_tick);
    widen(own->deaths, block->death_tick);
    for (uint32_t i = 0; i < block->use_count; i++)
        EBB_PUSH(own->uses, g->cycle->uses.at[block->first_use + i]);
    return own->leader;
}

/* A swap must lie within every member's lifetime, so the ops at both ends count as uses. */
static void use_at_both_ends(const ebb_cycle *cycle, group *own) {
    for (uint32_t op = ebb_ops_before(cycle, own->births[0]);
         op <= ebb_ops_before(cycle, own->births[1]); op++)
        EBB_PUSH(own->uses, op);
    for (uint32_t op = ebb_ops_before(cycle, own->deaths[0]);
         op <= ebb_ops_before(cycle, own->deaths[1]); op++)
        EBB_PUSH(own->uses, op - 1);
}

static void write_leader(ebb_cycle *grouped, group *own) {
    ebb_cycle_block *leader = &grouped->blocks.at[own->leader];
    if (leader->life != EBB_LIFE_PERSISTENT)
        use_at_both_ends(grouped, own);
    EBB_SORT(own->uses, ebb_compare_u32);
    leader->first_use = (uint32_t)grouped->uses.count;
    EBB_EACH (op, own->uses)
        if (op == own->uses.at || *op != op[-1])
            EBB_PUSH(grouped->uses, *op);
    leader->use_count = (uint32_t)grouped->uses.count - leader->first_use;
    leader->size_bytes = own->size_bytes;
    leader->birth_tick = own->births[0];
    leader->death_tick = own->deaths[1];
}

/* Once a block is swapped, the runtime gives whole pages to every persistent block of its size. The
 * layout cannot see that for a member. */
static void round_sizes_of_members(ebb_cycle *grouped, const ebb_map *sizes) {
    EBB_EACH (block, grouped->blocks)
        if (block->life == EBB_LIFE_PERSISTENT && ebb_map_get(sizes, block->size_bytes) != EBB_NONE)
            block->size_bytes = paged_bytes(grouped, block);
}

static void copy_blocks_and_uses(const ebb_cycle *cycle, ebb_cycle *grouped) {
    grouped->blocks = (__typeof__(grouped->blocks)){0};
    grouped->uses = (__typeof__(grouped->uses)){0};
    grouped->use_flags = (__typeof__(grouped->use_flags)){0};
    EBB_EACH (block, cycle->blocks)
        EBB_PUSH(grouped->blocks, *block);
    EBB_EACH (use, cycle->uses)
        EBB_PUSH(grouped->uses, *use);
}

ebb_swap_groups ebb_group_blocks(const ebb_cycle *cycle) {
    ebb_swap_groups result = {cycle, *cycle, NULL};
    if (!ebb_shares_copies(cycle))
        return result;
    grouper g = {cycle, EBB_MIN(ebb_cycle_peak_bytes(cycle) / PEAK_PER_GROUP, MAX_GROUP_BYTES),
                 .near_ops = (uint32_t)cycle->ops.count / STEP_PER_NEAR};
    ebb_map sizes = {0};
    copy_blocks_and_uses(cycle, &result.cycle);
    result.leaders = EBB_NEW(uint32_t, cycle->blocks.count);
    for (uint32_t index = 0; index < cycle->blocks.count; index++) {
        const ebb_cycle_block *block = &cycle->blocks.at[index];
        result.leaders[index] = may_join(&g, block) ? join(&g, block) : index;
        if (result.leaders[index] == index)
            continue;
        ebb_map_put(&sizes, block->size_bytes, 0);
        ebb_map_put(&sizes, cycle->blocks.at[result.leaders[index]].size_bytes, 0);
    }
    EBB_EACH (block, result.cycle.blocks)
        if (result.cycle.blocks.at + result.leaders[block - result.cycle.blocks.at] != block)
            block->size_bytes = block->use_count = 0;
    EBB_EACH (own, g.groups) {
        if (own->member_count > 1)
            write_leader(&result.cycle, own);
        free(own->uses.at);
    }
    round_sizes_of_members(&result.cycle, &sizes);
    ebb_map_free(&sizes);
    free(g.groups.at);
    return result;
}

void ebb_swap_groups_free(ebb_swap_groups *groups) {
    if (!groups->leaders)
        return;
    free(groups->cycle.blocks.at);
    free(groups->cycle.uses.at);
    free(groups->leaders);
}

static void ungroup_swaps(const ebb_swap_groups *groups, ebb_plan *plan) {
    ebb_swaps all = {0}, own = plan->swaps;
    for (uint32_t block = 0; block < groups->cycle.blocks.count; block++) {
        uint32_t leader = groups->leaders[block];
        for (size_t i = EBB_PARTITION_POINT(k, own.count, own.at[k].block < leader);
             i < own.count && own.at[i].block == leader; i++) {
            EBB_PUSH(all, own.at[i]);
            all.at[all.count - 1].block = block;
        }
    }
    free(own.at);
    plan->swaps = all;
}

/* Adds extents for the first bytes of a place, which is left with the rest. */
static ebb_place take_bytes(ebb_plan *plan, ebb_place *from, uint64_t size_bytes) {
    ebb_place taken = {.first_extent = (uint32_t)plan->extents.count};
    for (; size_bytes; taken.extent_count++) {
        ebb_extent *rest = &plan->extents.at[from->first_extent];
        ebb_extent piece = {rest->offset_bytes, EBB_MIN(rest->size_bytes, size_bytes)};
        *rest = (ebb_extent){rest->offset_bytes + piece.size_bytes,
                             rest->size_bytes - piece.size_bytes};
        from->first_extent += !rest->size_bytes;
        size_bytes -= piece.size_bytes;
        EBB_PUSH(plan->extents, piece);
    }
    return taken;
}

/* A place that shared another's extents still does. */
static void remove_unused_extents(ebb_plan *plan) {
    __typeof__(plan->extents) old = plan->extents;
    uint32_t *moved_to = EBB_NEW(uint32_t, old.count + 1); /* plus 1 */
    plan->extents = (__typeof__(old)){0};
    EBB_EACH (place, plan->places) {
        uint32_t first = place->first_extent;
        if (!place->extent_count) {
            place->first_extent = (uint32_t)plan->extents.count;
            continue;
        }
        if (!moved_to[first]) {
            moved_to[first] = (uint32_t)plan->extents.count + 1;
            for (uint32_t i = 0; i < place->extent_count; i++)
                EBB_PUSH(plan->extents, old.at[first + i]);
        }
        place->first_extent = moved_to[first] - 1;
    }
    free(moved_to);
    free(old.at);
}

static void ungroup_places(const ebb_swap_groups *groups, ebb_plan *plan) {
    const ebb_cycle *cycle = groups->original;
    uint32_t *first_places = EBB_NEW(uint32_t, cycle->blocks.count);
    bool *is_member = EBB_NEW(bool, cycle->blocks.count);
    ebb_place *rests = EBB_NEW(ebb_place, plan->places.count);
    for (uint32_t i = (uint32_t)plan->places.count; i-- > 0;) {
        uint32_t block = plan->places.at[i].block, leader = groups->leaders[block];
        rests[i] = plan->places.at[i];
        first_places[block] = i;
        if (leader != block)
            is_member[block] = is_member[leader] = true;
    }
    EBB_EACH (place, plan->places) {
        if (!is_member[place->block])
            continue;
        ebb_place *rest = &rests[first_places[groups->leaders[place->block]] + place->buffer_copy];
        ebb_place own = take_bytes(plan, rest, paged_bytes(cycle, &cycle->blocks.at[place->block]));
        place->first_extent = own.first_extent;
        place->extent_count = own.extent_count;
    }
    remove_unused_extents(plan);
    free(first_places);
    free(is_member);
    free(rests);
}

void ebb_ungroup_plan(const ebb_swap_groups *groups, ebb_plan *plan) {
    plan->cycle = groups->original;
    if (!groups->leaders)
        return;
    ungroup_swaps(groups, plan);
    ungroup_places(groups, plan);
    plan->moved_bytes = ebb_moved_bytes(plan->cycle, &plan->swaps);
}
