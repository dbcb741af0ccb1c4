/* The table of tasks. A task's slot is at its tid's index, where a lookup costs one load; if that
 * is taken, it is wherever `slots_by_task` says. A task without a slot is not traced. */
#pragma once

#include "task.h"

#define MAX_PROBES 64
#define NEW_GENERATIONS 4

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __type(key, u32);
    __type(value, struct slot);
} slots SEC(".maps");

/* Holds every task, as any may leave its index: exec swaps the tids of a thread and its leader. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, u64);
    __type(value, u32);
} slots_by_task SEC(".maps");

/* Holding a key here locks that slot: 5.10 has no compare-and-swap. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1024);
    __type(key, u32);
    __type(value, u8);
} claims SEC(".maps");

/* The ids of --pid, and those of --tid negated. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, s32);
    __type(value, u8);
} listed_ids SEC(".maps");

u64 untracked_tasks;
u64 retired_slots;

static __noinline struct slot *find_elsewhere(u64 task, u32 *index) {
    u32 *elsewhere = bpf_map_lookup_elem(&slots_by_task, &task);
    if (!elsewhere)
        return 0;
    *index = *elsewhere;
    return bpf_map_lookup_elem(&slots, index);
}

INLINE struct slot *find_slot_at(u64 task, u32 tid, u32 *index) {
    *index = tid & (slot_count - 1);
    struct slot *slot = bpf_map_lookup_elem(&slots, index);
    if (UNLIKELY(!slot || slot->task != task))
        return tid ? find_elsewhere(task, index) : 0;
    return slot;
}

INLINE struct slot *find_slot(struct task_struct *task, u32 *index) {
    return find_slot_at((u64)task, task->pid, index);
}

INLINE struct slot *slot_of(struct running current, u32 *index) {
    return find_slot_at(current.task, current.tid, index);
}

INLINE struct slot *current_slot(u32 *index) {
    return slot_of(running(), index);
}

/* These two are not static, so they are verified once rather than at every probe. */
__noinline u32 try_claim(u32 index) {
    struct slot *slot = bpf_map_lookup_elem(&slots, &index);
    u8 held = true;
    if (!slot || slot->tenancy != SLOT_FREE ||
        bpf_map_update_elem(&claims, &index, &held, BPF_NOEXIST))
        return false;
    bool claimed = ONCE(slot->tenancy) == SLOT_FREE;
    if (claimed)
        slot->tenancy = SLOT_LIVE;
    bpf_map_delete_elem(&claims, &index);
    return claimed;
}

__noinline u32 claim_slot(u32 tid) {
    u64 scattered = tid;
    u32 index = tid & (slot_count - 1);
    for (u32 probe = 0; probe < MAX_PROBES; probe++) {
        if (try_claim(index))
            return index;
        /* Not by a stride: some strides never leave a run of consecutive tids. */
        scattered = (scattered + 1) * GOLDEN_RATIO;
        index = scattered >> 40 & (slot_count - 1);
    }
    return NO_SLOT;
}

/* Gives the task a slot, which user space has zeroed. */
static __noinline u32 create_slot(struct task_struct *task, bool listed) {
    u64 address = (u64)task;
    u32 index = claim_slot(task->pid);
    struct slot *slot = bpf_map_lookup_elem(&slots, &index);
    if (!slot)
        return NO_SLOT;
    slot->tid = visible_id(task);
    slot->identity.pid = visible_id(BPF_CORE_READ(task, group_leader));
    slot->identity.parent = visible_id(BPF_CORE_READ(task, real_parent, group_leader));
    slot->identity.in_kernel = !!(task->flags & PF_KTHREAD);
    slot->identity.listed = listed;
    identify(slot, task);
    ONCE(slot->task) = address;
    bpf_map_update_elem(&slots_by_task, &address, &index, BPF_ANY);
    return index;
}

static __noinline void retire_slot(struct slot *slot) {
    u64 address = slot->task;
    bpf_map_delete_elem(&slots_by_task, &address);
    slot->task = 0;
    ONCE(slot->tenancy) = SLOT_RETIRED;
    __sync_fetch_and_add(&retired_slots, 1);
}

INLINE bool id_is_listed(s32 id) {
    return bpf_map_lookup_elem(&listed_ids, &id);
}

/* For a task that exists at the start. User space has listed the descendants, but before it loaded
 * this, so a few more generations may have come since. */
INLINE bool is_listed(struct task_struct *task) {
    if (!lists_ids || id_is_listed(-visible_id(task)))
        return true;
    for (int up = 0; up <= (follows_children ? NEW_GENERATIONS : 0); up++) {
        if (id_is_listed(visible_id(BPF_CORE_READ(task, group_leader))))
            return true;
        task = BPF_CORE_READ(task, real_parent);
    }
    return false;
}

/* For a task that the current one has created. Its own id may be a listed one, reused. */
INLINE bool inherits_listing(struct task_struct *task) {
    if (!lists_ids)
        return true;
    u32 index, creator_tgid = bpf_get_current_pid_tgid() >> 32;
    bool is_process = task->tgid != creator_tgid;
    if (is_process && follows_command && creator_tgid == own_tgid)
        return true;
    struct slot *creator = current_slot(&index);
    if (!creator || !creator->identity.listed)
        return false;
    return follows_children || (!is_process && id_is_listed(creator->identity.pid));
}

/* Others need slots only to be named beside a target, or to be traced as its context. */
INLINE bool needs_slot(bool listed) {
    return listed || streams;
}
