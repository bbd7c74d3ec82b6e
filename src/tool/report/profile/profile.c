#include "tool/report/profile/profile.h"

#include "tool/report/profile/pauses.h"

#include <inttypes.h>

const char *const ebb_steps_kind_names[] = {"none", "marked", "repeated", "single"};

void ebb_profile_make(const ebb_analyzed_trace *analyzed, ebb_profile *profile) {
    profile->analyzed = analyzed;
    ebb_diagnose(&analyzed->trace, &analyzed->steps, &profile->diagnosis);
    ebb_gpu_profile_make(&analyzed->trace, EBB_TOP_ROWS, &profile->gpu);
}

void ebb_profile_free(ebb_profile *profile) {
    ebb_diagnosis_free(&profile->diagnosis);
    ebb_gpu_profile_free(&profile->gpu);
}

uint64_t ebb_bytes_with_lifetime(const ebb_cycle *cycle, ebb_lifetime_kind life) {
    uint64_t total_bytes = 0;
    EBB_EACH (block, cycle->blocks)
        if (block->life == life && !ebb_is_passed_to_other_thread(cycle, block))
            total_bytes += block->size_bytes;
    return total_bytes;
}

/* The cycle takes each block at its largest in any step, so it may peak above all of them. */
uint64_t ebb_steady_peak_bytes(const ebb_analyzed_trace *analyzed) {
    const ebb_trace *trace = &analyzed->trace;
    uint64_t cycle_bytes = ebb_cycle_peak_bytes(&analyzed->cycle);
    size_t begin = analyzed->steps.steady.at->begin;
    EBB_EACH (range, analyzed->steps.similar)
        begin = EBB_MIN(begin, range->begin);
    if (ebb_has_workers(&analyzed->parts))
        begin = 0;
    int64_t load_bytes = 0, peak_bytes = 0;
    for (size_t i = 0; i < trace->events.count; i++) {
        load_bytes += ebb_load_change(trace, &trace->events.at[i]);
        peak_bytes = i + 1 >= begin ? EBB_MAX(peak_bytes, load_bytes) : 0;
    }
    return EBB_MIN(cycle_bytes, (uint64_t)peak_bytes);
}

ebb_text ebb_trace_hash(const ebb_trace *trace) {
    uint64_t hash = 0;
    EBB_EACH (event, trace->events) {
        uint64_t detail = ebb_refers_to_block(event) ? event->subject : 0;
        hash =
            ebb_rolling_hash(hash, ebb_mix((uint64_t)event->time_ns) ^ (detail << 3 | event->kind));
    }
    EBB_EACH (block, trace->blocks)
        hash = ebb_rolling_hash(hash, block->size_bytes);
    ebb_text out;
    snprintf(out.text, sizeof out.text, "%016" PRIx64, ebb_mix(hash));
    return out;
}

const char *ebb_site_name(const ebb_trace *trace, const ebb_block *block) {
    if (block->site != EBB_NONE)
        return ebb_name(&trace->names, block->site);
    if (block->alloc_event < trace->history.initial_blocks)
        return EBB_OLDER_SITE;
    return block->phase == EBB_PHASE_BACKWARD ? "(the backward pass)" : "(no stack)";
}

void ebb_add_trace_notes(const ebb_analyzed_trace *analyzed, ebb_lines *notes) {
    const ebb_trace *trace = &analyzed->trace;
    bool has_history = trace->blocks.count > trace->history.initial_blocks;
    bool cut_short = ebb_trace_ends_in_failure(trace);
    if (trace->failure.request_bytes && !cut_short)
        ebb_add_line(notes,
                     "the program went on from an allocation that failed, and may do more with a "
                     "larger budget: %s.",
                     ebb_budget_failure_text(&trace->failure).message);
    if (cut_short)
        ebb_add_line(notes, "these figures cover only what ran before the failure.");
    else if (ebb_pauses_leave_no_step(trace, &analyzed->steps))
        ebb_add_line(notes, EBB_NO_WHOLE_STEP_TEXT ".");
    else if (analyzed->steps.kind == EBB_STEPS_NONE && trace->origin.source != EBB_SOURCE_BUFFERS &&
             has_history && !ebb_needs_recording(analyzed))
        ebb_add_line(notes, "no repeating step was found, so the whole trace is planned once.");
    if (analyzed->steps.irregular && has_history && !cut_short && !ebb_needs_recording(analyzed))
        ebb_add_line(notes, "no two steps are alike, so one with the highest peak is planned. "
                            "Recording more steps may show a pattern.");
    if (ebb_bytes_with_lifetime(&analyzed->cycle, EBB_LIFE_LEAKED) &&
        !ebb_needs_recording(analyzed))
        ebb_add_line(
            notes,
            "each step keeps %s that is never freed, or is freed too late for a plan to track.",
            ebb_size_text(ebb_bytes_with_lifetime(&analyzed->cycle, EBB_LIFE_LEAKED)).text);
    if (ebb_is_recording(trace->origin.source) && !analyzed->steps.irregular &&
        ebb_lifetimes_are_uncertain(&analyzed->cycle, &analyzed->steps))
        ebb_add_line(notes, "some blocks outlive the recording, and a plan guesses how long they "
                            "live; record more steps.");
    ebb_add_pause_note(trace, notes);
    if (trace->paging_ns)
        ebb_add_line(notes, "this was recorded under a budget; its times leave out %s of paging.",
                     ebb_duration_text(trace->paging_ns).text);
    if (trace->origin.lost_events)
        ebb_add_line(notes, "the recording was cut short, and lacks its last %" PRIu64 " events.",
                     trace->origin.lost_events);
    if (trace->origin.source == EBB_SOURCE_CUDA && !trace->gpu.complete &&
        trace->counts[EBB_EVENT_OP])
        ebb_add_line(notes, "the recording lacks the GPU's times%s.",
                     trace->gpu.work.count
                         ? " for its last ops, so the earlier steps are timed"
                         : ", so it uses the times at which the CPU launched the work");
    if (trace->sibling_count)
        ebb_add_line(notes, "this is process %" PRId64 ", one of %zu; --pid picks another.",
                     trace->origin.pid, trace->sibling_count + 1);
    EBB_EACH (note, trace->gpu.notes)
        if (ebb_is_from_torch(trace->origin.source))
            ebb_add_line(notes, "%s.", ebb_name(&trace->names, note->text));
}

static void add_memory_facts(const ebb_profile *p, ebb_document *document) {
    const ebb_trace *trace = &p->analyzed->trace;
    const ebb_diagnosis *d = &p->diagnosis;
    const ebb_memory_summary *memory = &d->memory;
    size_t step = ebb_steps_before(&d->growth, trace->peak_event);
    ebb_phase phase = ebb_phase_at(&d->roles, trace->peak_event);
    char in_step[48] = "";
    if (step < d->growth.steps.count && d->growth.steps.count > 1)
        snprintf(in_step, sizeof in_step, ", in step %" PRIu64, d->growth.steps.at[step].number);
    ebb_add_fact(&document->headline, "Peak load", "%s",
                 ebb_size_text(trace->peak_load_bytes).text);
    ebb_add_fact(&document->facts, "Peak load", "%s (%" PRIu64 " bytes)%s%s%s%s",
                 ebb_size_text(trace->peak_load_bytes).text, trace->peak_load_bytes, in_step,
                 phase ? ", in the " : "", phase ? ebb_phase_names[phase] : "",
                 phase ? " phase" : "");
    if (memory->most_reserved.reserved_bytes >= 0) {
        ebb_text reserved = ebb_size_text((uint64_t)memory->most_reserved.reserved_bytes);
        ebb_add_fact(&document->headline, "Peak reserved", "%s", reserved.text);
        ebb_add_fact(&document->facts, "Reserved", "%s at most, by the allocator", reserved.text);
    }
    size_t inherited = trace->history.initial_blocks;
    ebb_add_fact(&document->facts, "Allocations", "%zu, totalling %s",
                 trace->blocks.count - inherited,
                 ebb_size_text(trace->allocated_bytes - (uint64_t)memory->start.live_bytes).text);
    if (inherited)
        ebb_add_fact(&document->facts, "At the start", "%s was live already",
                     ebb_size_text((uint64_t)memory->start.live_bytes).text);
    if (trace->history.settings && *trace->history.settings)
        ebb_add_fact(&document->facts, "Settings", "%s", trace->history.settings);
}

static void add_step_facts(const ebb_analyzed_trace *analyzed, ebb_document *document) {
    const ebb_steps *steps = &analyzed->steps;
    bool has_cycle = steps->kind != EBB_STEPS_NONE && analyzed->trace.blocks.count;
    if (analyzed->trace.counts[EBB_EVENT_OP])
        ebb_add_fact(&document->facts, "Ops", "%zu", analyzed->trace.counts[EBB_EVENT_OP]);
    int64_t step_ns = ebb_step_time_ns(analyzed);
    ebb_text time = step_ns < 0 ? (ebb_text){"unknown time"} : ebb_duration_text(step_ns);
    size_t marks = ebb_needs_recording(analyzed) ? 1 : analyzed->cycle.marks.count;
    char subject[48] = "each";
    if (marks > 1)
        snprintf(subject, sizeof subject, "every %zu together", marks);
    if (step_ns >= 0)
        ebb_add_fact(&document->headline, "Step", "%s", time.text);
    if (!has_cycle && steps->count)
        ebb_add_fact(&document->facts, "Steps", "%zu, each taking %s", steps->count, time.text);
    if (!has_cycle)
        return;
    ebb_add_fact(&document->facts, "Steps", "%zu (%s), %s taking %s%s, with %zu events",
                 steps->count, ebb_steps_kind_names[steps->kind], subject, time.text,
                 analyzed->cycle.lengths_vary && !ebb_needs_recording(analyzed) ? " or more" : "",
                 steps->period_events);
    ebb_add_fact(
        &document->facts, "Steady step", "peaks at %s, of which %s persists across steps",
        ebb_size_text(ebb_steady_peak_bytes(analyzed)).text,
        ebb_size_text(ebb_bytes_with_lifetime(&analyzed->cycle, EBB_LIFE_PERSISTENT)).text);
}

static void add_missing(const ebb_profile *p, ebb_document *document) {
    const ebb_trace *trace = &p->analyzed->trace;
    const ebb_diagnosis *d = &p->diagnosis;
    ebb_source source = trace->origin.source;
    ebb_lines *missing = &document->missing;
    if (!ebb_is_from_torch(source) && source != EBB_SOURCE_CUDA && source != EBB_SOURCE_BUFFERS)
        ebb_add_line(
            missing,
            "Python source lines and reserved memory: use a GPU recording or a memory snapshot.");
    if (!trace->blocks.count || source == EBB_SOURCE_BUFFERS)
        return;
    if (ebb_is_snapshot_without_history(trace))
        ebb_add_line(missing, "The peak and any failure, since this is one moment with no history: "
                              "call torch.cuda.memory._record_memory_history() first.");
    else if (trace->history.initial_blocks && source != EBB_SOURCE_EXECUTION)
        ebb_add_line(missing, "What was allocated before the trace began: record from the start.");
    if (source == EBB_SOURCE_PROFILE)
        ebb_add_line(missing, "Rounding and free blocks, since a profiler gives rounded sizes and "
                              "no segments: take a memory snapshot.");
    if (ebb_is_from_torch(source) && !ebb_is_profiled_host(trace) &&
        d->oom.breakdown.outside_bytes <= 0)
        ebb_add_line(missing,
                     "Memory outside PyTorch's allocator (the CUDA context, NCCL, other "
                     "processes), which nvidia-smi includes: 'ebbtide record' measures it.");
    if (d->growth.step_bytes < 0)
        ebb_add_line(missing, "Whether memory leaks: record three steps or more.");
    if (source == EBB_SOURCE_SNAPSHOT || source == EBB_SOURCE_PROFILE)
        ebb_add_line(missing,
                     "What swapping (offloading) would save and cost, which needs tensor accesses: "
                     "use 'ebbtide record'%s.",
                     source == EBB_SOURCE_PROFILE ? ", or add an execution trace" : "");
    if (source == EBB_SOURCE_SNAPSHOT)
        ebb_add_line(missing, "Kernels and copies: use a profiler trace.");
}

void ebb_add_profile_sections(const ebb_profile *profile, ebb_document *document) {
    static const char *const sources[EBB_SOURCES] = {
        "a recording of CPU memory", "a GPU access trace",        "a buffer list",
        "a recording of GPU memory", "a PyTorch memory snapshot", "a PyTorch profiler trace",
        "a PyTorch execution trace",
    };
    const ebb_trace *trace = &profile->analyzed->trace;
    ebb_add_fact(&document->facts, "Trace", "%s: %s", trace->title, sources[trace->origin.source]);
    if (trace->command)
        ebb_add_fact(&document->facts, "Command", "%s", trace->command);
    if (trace->ending)
        ebb_add_fact(&document->facts, "Program", "%s", trace->ending);
    if (trace->blocks.count)
        add_memory_facts(profile, document);
    add_step_facts(profile->analyzed, document);
    ebb_add_gpu_facts(&profile->gpu, &document->facts);
    ebb_add_memory_tables(profile, &document->tables);
    ebb_add_variants_table(profile->analyzed, &document->tables);
    ebb_add_time_tables(profile, &document->tables);
    ebb_add_trace_notes(profile->analyzed, &document->notes);
    add_missing(profile, document);
    ebb_cause cause = profile->diagnosis.cause;
    if (profile->diagnosis.oom.change || cause == EBB_CAUSE_LEAK || cause == EBB_CAUSE_LIMIT)
        document->tone = EBB_BAD_NEWS;
}
