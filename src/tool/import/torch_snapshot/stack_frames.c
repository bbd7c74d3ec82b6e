#include "tool/import/torch_snapshot/stack_frames.h"

#include "tool/import/common/torch_names.h"

#include <inttypes.h>
#include <string.h>

/* What a file name or function name indicates. */
enum {
    SEEN = 1 << 0,
    PYTHON = 1 << 1,
    FRAMEWORK = 1 << 2,
    OPTIMIZER = 1 << 3,
    FORWARD = 1 << 4,
    BACKWARD = 1 << 5,
    SETUP = 1 << 6,
    STEP = 1 << 7,
};

static bool is_one_of(const char *text, const char *const *words) {
    while (*words && strcmp(text, *words) != 0)
        words++;
    return *words;
}

static uint16_t classify_name(const char *text) {
    static const char *const forward[] = {"forward", "_call_impl", NULL};
    static const char *const backward[] = {"backward", "_engine_run_backward", NULL};
    static const char *const setup[] = {"__init__", "_apply", "from_pretrained", "load_state_dict",
                                        NULL};
    char *path = ebb_format("/%s", text);
    for (char *slash = path; (slash = strchr(slash, '\\'));)
        *slash = '/';
    const char *base = strrchr(path, '/') + 1, *dot = strrchr(base, '.');
    uint16_t flags = SEEN;
    if ((dot && strcmp(dot, ".py") == 0) || (*text == '<' && !strstr(text, "frozen")))
        flags |= PYTHON;
    if (ebb_is_torch_source(text, strlen(text)))
        flags |= FRAMEWORK;
    if (strstr(path, "/torch/optim/") || strcasestr(base, "optim"))
        flags |= OPTIMIZER;
    if (is_one_of(text, backward) || strstr(text, "torch::autograd::Engine::"))
        flags |= BACKWARD;
    flags |= is_one_of(text, forward) ? FORWARD : 0;
    flags |= is_one_of(text, setup) ? SETUP : 0;
    flags |= strcmp(text, "step") == 0 || strcmp(text, "wrapper") == 0 ? STEP : 0;
    free(path);
    return flags;
}

static uint16_t flags_of(ebb_stack_cache *s, uint32_t text) {
    if (text == EBB_NONE)
        return 0;
    if (!s->flags)
        s->flags = EBB_NEW(uint16_t, s->pickle->texts.starts.count);
    if (!s->flags[text])
        s->flags[text] = classify_name(ebb_name(&s->pickle->texts, text));
    return s->flags[text];
}

static uint32_t name_site(ebb_stack_cache *s, ebb_pickle_value frame) {
    const ebb_pickle *p = s->pickle;
    const char *path = ebb_name(&p->texts, EBB_SNAPSHOT_WORD(p, frame, filename));
    uint32_t function = EBB_SNAPSHOT_WORD(p, frame, name);
    size_t length = strlen(path);
    char *text =
        ebb_format("%s:%" PRId64 " (%.*s)", path + length - EBB_MIN(length, EBB_SITE_PATH_BYTES),
                   EBB_SNAPSHOT_NUMBER(p, frame, line, 0), EBB_SITE_FUNCTION_BYTES,
                   function == EBB_NONE ? "?" : ebb_name(&p->texts, function));
    uint32_t site = ebb_names_add(&s->sites, text);
    free(text);
    return site;
}

/* The site is the innermost line outside torch. An optimizer may run the model in a closure, and
 * the backward pass may rerun the forward pass, so backward wins over forward and forward over
 * optimizer. */
static ebb_stack_info analyze_frames(ebb_stack_cache *s, ebb_pickle_list frames) {
    ebb_pickle_value user_frame = 0, python_frame = 0;
    uint16_t seen = 0;
    for (size_t i = 0; i < frames.count; i++) {
        uint16_t file = flags_of(s, EBB_SNAPSHOT_WORD(s->pickle, frames.at[i], filename));
        uint16_t function = flags_of(s, EBB_SNAPSHOT_WORD(s->pickle, frames.at[i], name));
        seen |= function & BACKWARD;
        if (!(file & PYTHON))
            continue;
        seen |= function & (FORWARD | SETUP);
        seen |= file & OPTIMIZER && function & (STEP | SETUP) ? OPTIMIZER : 0;
        python_frame = python_frame ? python_frame : frames.at[i];
        user_frame = user_frame || file & FRAMEWORK ? user_frame : frames.at[i];
    }
    return (ebb_stack_info){python_frame ? name_site(s, user_frame ? user_frame : python_frame)
                                         : EBB_NONE,
                            seen & BACKWARD    ? EBB_PHASE_BACKWARD
                            : seen & FORWARD   ? EBB_PHASE_FORWARD
                            : seen & OPTIMIZER ? EBB_PHASE_OPTIMIZER
                            : seen & SETUP     ? EBB_PHASE_SETUP
                                               : EBB_PHASE_UNKNOWN};
}

ebb_stack_info ebb_stack_analyze(ebb_stack_cache *stacks, ebb_pickle_list frames) {
    if (!frames.count)
        return (ebb_stack_info){EBB_NONE, EBB_PHASE_UNKNOWN};
    uint32_t index = ebb_map_get(&stacks->by_frames, (uintptr_t)frames.at);
    if (index == EBB_NONE) {
        ebb_map_put(&stacks->by_frames, (uintptr_t)frames.at,
                    index = (uint32_t)stacks->results.count);
        EBB_PUSH(stacks->results, analyze_frames(stacks, frames));
    }
    return stacks->results.at[index];
}

void ebb_stack_cache_free(ebb_stack_cache *stacks) {
    ebb_names_free(&stacks->sites);
    ebb_map_free(&stacks->by_frames);
    free(stacks->results.at);
    free(stacks->flags);
}
