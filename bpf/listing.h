/* Walks the tasks at the edges of a capture, as one that is starved or deadlocked causes no event;
 * and follows the one change of a task's id. */
#pragma once

#include "calls.h"
#include "slots.h"

/* Set by user space for each walk. Targets get their slots before the others. */
bool listing_creates_targets;
bool listing_creates_others;

/* Too large for the stack. */
struct listing task_listing;

INLINE void list_call(struct task_struct *task, struct slot *slot, struct listing *listing) {
    bool has_file = read_call(AT_LISTING, task, slot, listing->slot, &listing->call);
    if (slot->role == ROLE_TARGET && !slot->clock.stack_demanded)
        demand_stack(slot, DEMANDED_FOR_SITE);
    const struct examined *examined = examined_at(AT_LISTING);
    if (!has_file || !examined)
        return;
    listing->file = examined->use;
    listing->has_name = examined->has_name;
    bpf_probe_read_kernel(&listing->name, sizeof listing->name, &examined->name);
    await_file(slot, listing->slot, &examined->use);
}

SEC("iter/task")
int list_tasks(struct bpf_iter__task *context) {
    struct task_struct *task = context->task;
    if (!task)
        return 0;
    if (!own_pid_namespace)
        learn_own_ids();

    u32 index;
    if (!find_slot(task, &index)) {
        /* sched_wakeup_new will see to a new task, and a dead one has no switch to come. */
        if (raw_state(task) & (TASK_NEW | TASK_DEAD) || task->exit_state)
            return 0;
        bool listed = is_listed(task);
        if (!needs_slot(listed) || !(listed ? listing_creates_targets : listing_creates_others))
            return 0;
        index = create_slot(task, listed);
    }

    struct listing *listing = &task_listing;
    listing->slot = index;
    listing->cpu = cpu_of(task);
    listing->activity = activity_of(task);
    listing->kernel_tid = task->pid;
    listing->call = (struct call){.number = NO_CALL};
    listing->file.kind = FILE_NONE;
    listing->has_name = false;
    struct slot *slot = bpf_map_lookup_elem(&slots, &index);
    if (slot) {
        if (identity_changed(&slot->identity, task))
            identify(slot, task);
        /* It may yet wake unseen, and its run would then look as if a switch-in were missing. */
        if (bpf_ktime_get_ns() >= window_start || !is_blocked(listing->activity))
            clock_list(&slot->clock, listing->activity);
        if (streams_calls && is_blocked(listing->activity))
            list_call(task, slot, listing);
    }
    bpf_seq_write(context->meta->seq, listing, sizeof *listing);
    return 0;
}

/* A thread that calls exec takes the tid of its leader, whom the kernel has killed. Its totals
 * so far stay with the old tid, and its run goes on under the new. */
SEC("tp_btf/sched_process_exec")
int on_exec(u64 *arguments) {
    struct task_struct *task = (void *)arguments[0];
    u32 index, old_tid = arguments[1];
    if (old_tid == task->pid)
        return 0;
    struct slot *old = find_slot_at((u64)task, old_tid, &index);
    if (!old)
        return 0;

    struct clock clock = old->clock;
    struct interval last_wait = old->last_wait;
    bool listed = old->identity.listed;
    /* Without streams, its name may still be its creator's. */
    if (!streams && !filter_can_change())
        identify(old, task);
    old->clock.phase = PHASE_ENDED;
    retire_slot(old);
    index = create_slot(task, listed);
    struct slot *slot = bpf_map_lookup_elem(&slots, &index);
    if (!slot) {
        __sync_fetch_and_add(&untracked_tasks, 1);
        return 0;
    }
    slot->clock = clock;
    slot->last_wait = last_wait;
    return 0;
}
