/* Takes stacks: of a wait when its thread resumes and its length is known, of the waits that are
 * open at the end, and of running threads. */
#pragma once

#include "polls.h"
#include "rings.h"
#include "sampling.h"
#include "slots.h"
#include "snapshot.h"

const volatile bool samples_own_threads;

/* Makes the skeleton define these. */
const volatile struct {
    enum record_kind record_kind;
    enum sample_kind sample_kind;
    enum user_stack user_stack;
    struct object_copy object_copy;
    struct runtime_frame runtime_frame;
} exported_stack_types;

enum offer { NOT_OFFERED, OFFERED, OFFERED_WITH_OPEN_WAIT };

/* Why a wait is sampled however short it is. Each reason has a budget of its own. Once that is
 * spent, the wait takes its chance like any other. */
enum demand { NOT_DEMANDED, DEMANDED_FOR_SITE, DEMANDED_FOR_LOCK };

struct budget timed_budget, site_budget, lock_budget;

/* For the wait that the task is in, or is entering. */
INLINE void demand_stack(struct slot *slot, enum demand demand) {
    slot->clock.stack_demanded = demand;
}

INLINE bool is_target_cpu(u32 cpu) {
    struct cpu_state *state = bpf_map_lookup_elem(&cpu_states, &cpu);
    return state && state->is_target;
}

/* The wait of a task that its clock has not seen resume. */
INLINE struct interval wait_until(const struct slot *slot, u64 end) {
    struct rules rules = capture_rules();
    struct clock clock = slot->clock;
    bool never_stirred = clock.phase == PHASE_UNSEEN && !clock.woken_off_cpu;
    struct interval wait = clock_switch_in(&clock, end, &rules);
    if (never_stirred && is_blocked(clock.listed))
        wait.first = clock.listed;
    return wait;
}

/* Whether the totals count it as time off the CPU. */
INLINE bool is_wanted(const struct interval *wait, u64 end) {
    u64 length = end - wait->start;
    bool is_known = wait->first != ACTIVITY_UNKNOWN || wait->split < end;
    return is_known && length &&
           (!wait->is_wait || (length >= counted_wait_min && length <= counted_wait_max));
}

INLINE void describe_wait(struct sample *sample, const struct interval *wait, u64 weight) {
    sample->blocked = wait->split - wait->start;
    sample->queued = sample->time - wait->split;
    sample->blocked_as = is_blocked(wait->first) ? wait->first : ACTIVITY_SLEEP;
    sample->queued_as = wait->second;
    sample->weight = weight;
}

INLINE void on_resume(void *context, struct slot *slot) {
    if (!slot || slot->role != ROLE_TARGET || is_paused())
        return;

    struct interval wait = slot->last_wait;
    u64 end = slot->clock.since;
    bool is_open = false;
    if (LIKELY(slot->clock.phase == PHASE_ON)) {
        if (wait.offered)
            return;
        slot->last_wait.offered = OFFERED;
    } else {
        /* Either the capture has ended, or the switch-in reached no tracer. */
        end = bpf_ktime_get_ns();
        if (end < window_start || wait.offered == OFFERED_WITH_OPEN_WAIT)
            return;
        is_open = end > window_end;
        if (is_open) {
            end = window_end;
            slot->last_wait.offered = OFFERED_WITH_OPEN_WAIT;
        }
        wait = wait_until(slot, end);
        /* Without its wakeup too, the totals call it unknown: it would take other stacks' time. */
        if (!is_open && !(slot->clock.woken_off_cpu && is_blocked(wait.first)))
            return;
    }

    u8 demand = slot->clock.stack_demanded;
    struct budget *demanded_budget = demand == DEMANDED_FOR_LOCK ? &lock_budget : &site_budget;
    bool is_demanded = demand && !debt_beyond_burst(demanded_budget, end);
    slot->clock.stack_demanded = NOT_DEMANDED;
    u64 weight = is_open || is_demanded ? end - wait.start
                                        : weight_of(&timed_budget, slot->tid, wait.start, end);
    if (LIKELY(!weight) || !is_wanted(&wait, end) || !is_target_cpu(bpf_get_smp_processor_id()))
        return;

    u32 parts = 0;
    struct sample *sample = begin_sample(is_open ? SAMPLE_OPEN_WAIT : SAMPLE_WAIT, end);
    if (sample) {
        describe_wait(sample, &wait, weight);
        parts = finish_sample(context, sample, slot);
    }
    charge(is_demanded ? demanded_budget : &timed_budget, end, parts);
}

SEC("tp_btf/sched_exit_tp")
int on_scheduler_exit(u64 *arguments) {
    u32 index;
    if ((u8)arguments[0])
        on_resume(arguments, current_slot(&index));
    return 0;
}

/* On finish_task_switch, where the kernel lacks that tracepoint. */
SEC("kprobe")
int on_switch_finished(void *registers) {
    u32 index;
    on_resume(registers, current_slot(&index));
    return 0;
}

/* Too large for the stack. */
struct sample listed_wait;

/* The threads that wait now, or did at the end. User space reads their user stacks itself. */
SEC("iter/task")
int list_open_waits(struct bpf_iter__task *context) {
    struct task_struct *task = context->task;
    u32 index;
    struct slot *slot = task ? find_slot(task, &index) : 0;
    if (!slot || slot->role != ROLE_TARGET || slot->clock.phase == PHASE_ON ||
        slot->last_wait.offered == OFFERED_WITH_OPEN_WAIT || activity_of(task) == ACTIVITY_RUNNING)
        return 0;
    u64 end = earlier(window_end, bpf_ktime_get_ns());
    struct interval wait = wait_until(slot, end);
    if (!is_wanted(&wait, end) || !is_target_cpu(cpu_of(task)))
        return 0;

    struct sample *sample = &listed_wait;
    sample->head = (struct record_head){cpu_of(task), RECORD_SAMPLE, SAMPLE_OPEN_WAIT};
    sample->time = end;
    describe_wait(sample, &wait, end - wait.start);
    describe(sample, task, slot);
    sample->kernel_frames =
        frames_in(bpf_get_task_stack(task, sample->kernel, sizeof sample->kernel, 0));
    bpf_seq_write(context->meta->seq, sample, sizeof *sample);
    return 0;
}

SEC("perf_event")
int on_cpu_sample(void *context) {
    u32 index;
    struct slot *slot = current_slot(&index);
    if (!slot || slot->role != ROLE_TARGET || is_paused())
        return 0;
    u64 now = bpf_ktime_get_ns();
    if (!in_window(now) || (!samples_own_threads && bpf_get_current_pid_tgid() >> 32 == own_tgid))
        return 0;
    if (watches_polls_on_demand)
        check_absence_from_loop(slot, index, now, false);
    struct sample *sample = begin_sample(SAMPLE_CPU, now);
    if (sample)
        finish_sample(context, sample, slot);
    return 0;
}
