/* What the BPF programs share with Rust, which gets these types from the skeleton.
 * Structs hold only integers and explicit padding. */
#pragma once

#include "types.h"

/* These five are in the order of their namesakes in src/model; src/live/bpf/abi.rs checks that. */
enum activity {
    ACTIVITY_UNKNOWN,
    ACTIVITY_RUNNING,
    ACTIVITY_RUNNABLE,
    ACTIVITY_THROTTLED,
    ACTIVITY_SLEEP,
    ACTIVITY_IO,
    ACTIVITY_UNINTERRUPTIBLE,
    ACTIVITIES,
};

enum state {
    STATE_RUNNABLE,
    STATE_PREEMPTED,
    STATE_THROTTLED,
    STATE_SLEEPING,
    STATE_UNINTERRUPTIBLE,
    STATE_IO_WAIT,
    STATE_IDLE,
    STATE_STOPPED,
    STATE_TRACED,
    STATE_PARKED,
    STATE_DEAD,
    STATE_ZOMBIE,
};

enum role { ROLE_TARGET, ROLE_CONTEXT, ROLE_BYSTANDER };
enum metric { METRIC_DELAY, METRIC_WAIT, METRIC_RUN, METRIC_NONE };
enum wake_context {
    CONTEXT_TASK,
    CONTEXT_HARD_IRQ,
    CONTEXT_SOFT_IRQ,
    CONTEXT_UNKNOWN,
    CONTEXT_KILL
};

enum phase {
    PHASE_UNSEEN, /* no switch since the capture began */
    PHASE_NEW,    /* created, and yet to run */
    PHASE_ON,
    PHASE_OFF,
    PHASE_ENDED, /* it has exited, or goes on in another slot */
};

/* A task's state machine. Wakers write only the fields named woken, so a waking that races with
 * the switch-out on another CPU is not lost. */
struct clock {
    u64 since;
    u64 woken; /* 0: not since the switch-in */
    u8 phase;
    u8 activity; /* from `since` */
    u8 listed;   /* stands for `activity` while unseen */
    u8 woken_off_cpu;
    u8 woken_throttled;
    u8 damaged_wait;   /* before the run that is under way */
    u8 stack_demanded; /* for the wait that is under way */
    u8 pad;
};

/* The time from one switch of a task to its next: `first` until `split`, then `second`.
 * It ends now, or at the clock's `since` when it is stored. */
struct interval {
    u64 start;
    u64 split;
    u8 first;
    u8 second;
    u8 is_wait;
    u8 whole;     /* its start was seen */
    u8 has_delay; /* the moment of becoming ready was seen */
    u8 damaged;   /* an event is missing from it */
    u8 offered;   /* for sampling, which happens once */
    u8 pad;
};

struct totals {
    u64 wait;
    u64 voluntary;
    u64 involuntary;
    u64 time[ACTIVITIES];
    u64 clipped_delay_end; /* of a delay that was under way at the start; else 0 */
};

struct identity {
    u64 comm[2];
    s32 pid;
    s32 parent;
    u32 cgroup;     /* in the unified hierarchy */
    u32 cpu_cgroup; /* in the cpu controller's */
    u32 css_set;    /* changes when either may have */
    u16 allowed_cpus;
    u8 in_kernel;
    u8 listed; /* by --pid or --tid, or as a descendant */
};

enum tenancy {
    SLOT_FREE,
    SLOT_LIVE,
    SLOT_RETIRED, /* until user space has taken the totals */
};

/* Everything about one task, in three cache lines. They follow it from CPU to CPU, so a switch
 * writes only the first, and for the usual totals the second. */
struct slot {
    u64 task; /* the address of its task_struct, while live */
    s32 tid;  /* in peeka's PID namespace */
    u8 tenancy;
    u8 role;
    u8 announced;     /* user space has the identity as it is */
    u8 longest_taken; /* user space has the distribution's longest: start afresh */
    struct clock clock;
    struct interval last_wait;
    struct totals totals;
    struct identity identity;
};

/* Times up to 2.1 s. A longer time, or a counter that wraps, becomes a carry. */
#define BUCKETS 352

struct distribution {
    u64 count;
    u64 total;
    u64 longest;
    u64 longest_end;
    u16 buckets[BUCKETS];
};

struct carry {
    u32 row;
    u32 bucket;
    u32 count;
};

struct words {
    u64 word[4];
};

/* Written by one CPU with interrupts off, apart from `hotplugged_at` and user space's `tail`,
 * `first_cell` and `ring_cells`. The hooks of a switch touch only the first two cache lines. */
struct cpu_state {
    u64 on_cpu; /* the task that it last switched to; 0 before its first switch */
    u64 head;
    u64 lost_events;
    u64 lost_until;
    u64 unknown_slices;
    u64 preempt_count_address;
    u64 packet_sent_at;
    u32 packet_sender;
    u8 is_target;
    u8 longest_taken;
    u8 prev_state; /* of the switch that is under way */
    u8 in_hook;    /* it may have read the clock for an event that it has yet to write */
    u64 tail;
    u32 first_cell;
    u32 ring_cells;     /* a power of two */
    struct words slice; /* the times of that switch's slice */
    u32 announcements;  /* of threads, in the ring */
    u8 in_hard_irq;     /* these two only with `traces_interrupts` */
    u8 in_soft_irq;
    u8 pad[2];
    u64 target_arrived_at; /* when it first switched to a target; else 0 */
    u64 hotplugged_at;     /* when it last went offline or came online; else 0 */
    u8 pad_to_line[56];
};

enum event_kind {
    EVENT_SWITCH,
    EVENT_WAKING,
    EVENT_WAKEUP,
    EVENT_WAKEUP_NEW,
    EVENT_MIGRATION,
    EVENT_EXIT,
    EVENT_CALL, /* a switch, and the call without an address that it blocks in */
    /* These are followed by a cell of words. */
    EVENT_SLICE,     /* wait, delay, run */
    EVENT_THREAD,    /* the first 32 bytes of the identity */
    EVENT_LOCK_CALL, /* a switch, and the first 32 bytes of the call that it blocks in */
};

#define UNKNOWN_TIME (~0ULL)
#define UNKNOWN_TID (-1)

/* One cell of a CPU's ring. */
struct event {
    u64 time;
    s32 tid;   /* the subject; at a switch, the outgoing task */
    s32 other; /* the incoming task, or the current one */
    u8 kind;
    u8 detail; /* a state, a wake's context, or a thread's role */
    u8 flag;   /* a wake is throttled, a thread is the kernel's, or a call's `has_memory` */
    u8 timed;  /* a call has a timeout */
    s16 priority;
    s16 other_priority;
    u16 cpu;     /* a wake's target, a migration's origin, a thread's CPUs, or a call's number */
    u16 new_cpu; /* a migration's destination, or a call's operation */
    s32 pid;     /* of a call */
};

enum call_number {
    KERNEL_LOCK = 0xfffe, /* `address` is the lock, and `value` its contention flags */
    NO_CALL,
};

/* What a call's `memory` holds. */
enum call_memory {
    MEMORY_UNREAD,
    MEMORY_OF_FUTEX,
    MEMORY_OF_GIL,          /* the holder's tid, or 0 */
    MEMORY_OF_RUNTIME_LOCK, /* nothing */
};

/* What a task blocks in. Only a futex has more than a number and an operation. */
struct call {
    u64 address;
    u32 value;
    u32 memory[5]; /* from the address on */
    u16 number;
    u16 operation; /* the second argument */
    u8 timed;
    u8 has_memory;
    u8 pad[2];
};

#define NO_SLOT (~0U)

/* What the task iterator writes for each task that should have a slot. */
struct listing {
    u32 slot;
    u16 cpu;
    u8 activity;
    u8 pad;
    struct call call;
};
