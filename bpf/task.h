/* Reads a task_struct, across the kernels that spell it differently. */
#pragma once

#include "config.h"
#include "kernel.h"

#define MAX_CGROUP_DEPTH 32
#define MAX_CONTROLLERS 16
#define ROOT_CGROUP_ID 1

/* Learnt from peeka's own task, as it first lists the others. */
u32 own_tgid;
u32 own_pid_level;
u64 own_pid_namespace;

/* The task on this CPU, and its id in the kernel. */
struct running {
    u64 task;
    u32 tid;
};

/* Recent kernels inline the typed helper. A call costs much where returns are guarded. */
INLINE struct running running(void) {
    if (!bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_get_current_task_btf))
        return (struct running){bpf_get_current_task(), bpf_get_current_pid_tgid()};
    struct task_struct *task = bpf_get_current_task_btf();
    return (struct running){(u64)task, task->pid};
}

INLINE u32 raw_state(struct task_struct *task) {
    if (bpf_core_field_exists(task->__state))
        return task->__state;
    return ((struct task_struct___old *)task)->state;
}

INLINE u32 cpu_of(struct task_struct *task) {
    if (bpf_core_field_exists(((struct task_struct___old *)task)->cpu))
        return ((struct task_struct___old *)task)->cpu;
    return task->thread_info.cpu;
}

/* Recent kernels throttle each task; older ones the whole run queue of its cgroup. */
INLINE bool is_throttled(struct task_struct *task) {
    if (bpf_core_field_exists(task->throttled))
        return task->throttled;
    if (bpf_core_field_exists(task->se.cfs_rq->throttle_count))
        return task->se.cfs_rq->throttle_count > 0 && task->prio >= 100;
    return false;
}

/* The end of a process, by a signal or by an exit, sends SIGKILL to each of its threads. */
INLINE bool is_killed(struct task_struct *task) {
    const u32 sigkill = 9;
    return task->pending.signal.sig[0] & 1 << (sigkill - 1);
}

/* Whether the freezer of cgroup v1, or of a suspend, holds a task of a program. */
INLINE bool is_in_old_freezer(struct task_struct *task) {
    return raw_state(task) & TASK_FROZEN || (task->flags & (PF_FROZEN | PF_KTHREAD)) == PF_FROZEN;
}

/* The freezer of cgroup v2 holds a task in a plain sleep. A task that is stopped, or is in vfork,
 * has the same mark at all times, as it would not have to move to be frozen. */
INLINE bool is_frozen(struct task_struct *task) {
    return is_in_old_freezer(task) ||
           (bpf_core_field_exists(task->frozen) && BPF_CORE_READ_BITFIELD(task, frozen) &&
            raw_state(task) & TASK_INTERRUPTIBLE);
}

/* `says_preempted` is the switch's own word. Linux 5.10 with PREEMPT_RT says so too of a task that
 * has left the run queue to wait for a sleeping spinlock. */
INLINE bool was_preempted(struct task_struct *task, bool says_preempted) {
    bool is_old_realtime =
        bpf_core_field_exists(task->softirq_disable_cnt) && !bpf_core_field_exists(task->__state);
    return says_preempted && (!is_old_realtime || task->on_rq);
}

INLINE u8 other_state_of(struct task_struct *task, u32 raw, bool preempted) {
    if (preempted || !raw)
        return is_throttled(task) ? STATE_THROTTLED : preempted ? STATE_PREEMPTED : STATE_RUNNABLE;
    if (raw & TASK_DEAD)
        return task->exit_state & EXIT_ZOMBIE ? STATE_ZOMBIE : STATE_DEAD;
    if (raw & TASK_NOLOAD)
        return STATE_IDLE;
    if (raw & (TASK_UNINTERRUPTIBLE | TASK_RTLOCK_WAIT))
        return BPF_CORE_READ_BITFIELD_PROBED(task, in_iowait) ? STATE_IO_WAIT
                                                              : STATE_UNINTERRUPTIBLE;
    if (raw & TASK_TRACED)
        return STATE_TRACED;
    if (raw & TASK_STOPPED)
        return STATE_STOPPED;
    /* What remains is TASK_WAKING: a waker has got there first. */
    return raw & TASK_PARKED ? STATE_PARKED : STATE_SLEEPING;
}

INLINE u8 state_of(struct task_struct *task, u32 raw, bool preempted) {
    if (UNLIKELY(preempted || !(raw & TASK_INTERRUPTIBLE)))
        return other_state_of(task, raw, preempted);
    return STATE_SLEEPING;
}

INLINE u8 activity_of(struct task_struct *task) {
    if (BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu))
        return ACTIVITY_RUNNING;
    return activity_after(state_of(task, raw_state(task), false));
}

INLINE struct upid *upid_at(struct pid *pid, u32 level) {
    return (void *)pid + bpf_core_field_offset(pid->numbers) +
           level * bpf_core_type_size(struct upid);
}

INLINE void learn_own_ids(void) {
    struct pid *pid = BPF_CORE_READ((struct task_struct *)bpf_get_current_task(), thread_pid);
    own_tgid = bpf_get_current_pid_tgid() >> 32;
    own_pid_level = BPF_CORE_READ(pid, level);
    struct upid *upid = upid_at(pid, own_pid_level);
    own_pid_namespace = (u64)BPF_CORE_READ(upid, ns);
}

/* The task's id in peeka's PID namespace; 0 if it has none there. */
static __noinline s32 visible_id(struct task_struct *task) {
    if (in_root_pid_namespace)
        return BPF_CORE_READ(task, pid);
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    if (!pid || BPF_CORE_READ(pid, level) < own_pid_level)
        return 0;
    struct upid *upid = upid_at(pid, own_pid_level);
    return (u64)BPF_CORE_READ(upid, ns) == own_pid_namespace ? BPF_CORE_READ(upid, nr) : 0;
}

INLINE struct cgroup *cgroup_in_target_hierarchy(struct css_set *set) {
    if (!target_hierarchy)
        return BPF_CORE_READ(set, dfl_cgrp);
    u32 controllers = bpf_core_field_size(set->subsys) / sizeof(void *);
    void **states = (void *)set + bpf_core_field_offset(set->subsys);
    for (u32 i = 0; i < MAX_CONTROLLERS && i < controllers; i++) {
        struct cgroup_subsys_state *state = 0;
        bpf_probe_read_kernel(&state, sizeof state, &states[i]);
        struct cgroup *cgroup = BPF_CORE_READ(state, cgroup);
        if (BPF_CORE_READ(cgroup, root, hierarchy_id) == target_hierarchy)
            return cgroup;
    }
    return 0;
}

static __noinline bool in_target_cgroup(struct task_struct *task) {
    struct cgroup *cgroup = cgroup_in_target_hierarchy(BPF_CORE_READ(task, cgroups));
    for (int depth = 0; depth < MAX_CGROUP_DEPTH && cgroup; depth++) {
        if (BPF_CORE_READ(cgroup, kn, id) == target_cgroup)
            return true;
        cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
    }
    return false;
}

/* A number that stands for the task's cgroups. The 5.10 verifier will not cut a pointer to 32 bits,
 * but takes the difference of two for a number. */
INLINE u32 css_set_of(struct task_struct *task) {
    return (u64)task->cgroups - (u64)task;
}

/* Whether what `identify` read has changed. This runs at every switch of a streamed task, so it
 * has no branch. */
INLINE bool identity_changed(const struct identity *identity, struct task_struct *task) {
    const u64 *comm = (const u64 *)task->comm;
    return (identity->comm[0] ^ comm[0]) | (identity->comm[1] ^ comm[1]) |
           (identity->css_set ^ css_set_of(task)) |
           (identity->allowed_cpus ^ task->nr_cpus_allowed);
}

/* Reads what can change in a task's life, and so whether it is a target. */
static __noinline void identify(struct slot *slot, struct task_struct *task) {
    struct identity *identity = &slot->identity;
    struct css_set *set = BPF_CORE_READ(task, cgroups);
    bpf_core_read(identity->comm, sizeof identity->comm, &task->comm);
    identity->css_set = css_set_of(task);
    identity->allowed_cpus = task->nr_cpus_allowed;
    identity->cgroup = BPF_CORE_READ(set, dfl_cgrp, kn, id);
    /* An autogroup has no cgroup. Only tasks of the root are in one. */
    if (bpf_core_field_exists(task->sched_task_group))
        identity->cpu_cgroup =
            BPF_CORE_READ(task, sched_task_group, css.cgroup, kn, id) ?: ROOT_CGROUP_ID;

    bool is_target = identity->listed;
    if (filters_comm) {
        /* Older kernels leave the end of a longer name behind the terminator. */
        u64 comm[2] = {};
        bpf_probe_read_kernel_str(comm, sizeof comm, identity->comm);
        is_target &= comm[0] == target_comm[0] && comm[1] == target_comm[1];
    }
    if (target_cgroup)
        is_target &= in_target_cgroup(task);
    slot->role = is_target ? ROLE_TARGET : outsider_role;
    slot->announced = false;
}
