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
    CONTEXT_KILL,
    CONTEXT_THAW,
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
    u8 stack_demanded; /* for the wait that is under way: a `demand` */
    u8 awaits_file;    /* in that wait: an `awaited_file` */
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
    u64 hypervisor_time;   /* these two as the scheduler had counted them at the last switch */
    u64 interrupt_time;
    u8 pad_to_line[40];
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
    EVENT_FILE_CALL, /* a switch, and the `file_use` of the call that it blocks in */
    EVENT_READY,     /* the `file_use` of the socket that is about to wake a task */
    EVENT_STOLEN,    /* what the hypervisor and interrupts took from a run */
    /* This is followed by the cells of a `file_name`. */
    EVENT_FILE_NAME,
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
    u8 flag;   /* a wake is throttled, or a thread is the kernel's */
    u8 pad;
    s16 priority;
    s16 other_priority;
    u16 cpu;     /* a wake's target, a migration's origin, or a thread's CPUs */
    u16 new_cpu; /* a migration's destination */
    u32 pad_to_cell;
};

#define CALL_IS_TIMED 0x80

/* The cell of a switch at which a task blocks in a call. The switch's fields lie as in an event. */
struct call_event {
    u64 time;
    s32 tid;
    s32 next;
    u8 kind;
    u8 state;
    u8 memory_and_timeout; /* a `call_memory`, and CALL_IS_TIMED */
    u8 operation;
    s16 priority;
    s16 next_priority;
    u16 number;
    u16 site;
    s32 pid;
};

/* These stand in place of a system call's number. */
enum call_number {
    IN_FAULT = 0xfffc,
    FROZEN,
    KERNEL_LOCK, /* `address` is the lock, and `value` its contention flags */
    NO_CALL,
};

/* How a system call names its file. */
enum call_shape {
    SHAPE_NONE,
    SHAPE_DESCRIPTOR, /* `value` is the descriptor, in this and the next two */
    SHAPE_WRITE,
    SHAPE_EPOLL,
    SHAPE_POLL_ARRAY, /* `address` is the array, and `value` its length */
    SHAPE_SELECT_SET, /* `value` is select's count, and `address` the last word of its set */
    SHAPE_SELECT_WRITE_SET,
};

/* What a call's `memory` holds. */
enum call_memory {
    MEMORY_UNREAD,
    MEMORY_OF_FUTEX,
    MEMORY_OF_GIL,          /* the holder's tid, or 0 */
    MEMORY_OF_RUNTIME_LOCK, /* nothing */
    MEMORY_OF_INODE_LOCK,   /* the inode's number in two halves, and its device */
    MEMORY_OF_MMAP_LOCK,    /* nothing */
    MEMORY_OF_RUNTIME_NOTE, /* with the value, what only the runtime's reader understands */
};

/* What a task blocks in. */
struct call {
    u64 address; /* of a futex, unless the number or the shape says otherwise */
    u32 value;
    u32 memory[5]; /* from the address on */
    u16 number;
    u16 site;     /* a hash of the stack pointer and the instruction */
    u8 operation; /* the second argument */
    u8 timed;
    u8 has_memory;
    u8 shape;
};

/* When a file is looked at. */
enum occasion { AT_BLOCK, AT_WAKE, AT_LISTING, OCCASIONS };

/* In a poll of several files, the last of these tells most. */
enum file_kind {
    FILE_NONE,
    FILE_OTHER,
    FILE_EPOLL,
    FILE_STORED,
    FILE_PIPE,
    FILE_SOCKET, /* one that is none of the next three */
    FILE_CONNECTED,
    FILE_LISTENING,
    FILE_ACCEPTED,
};

/* src/model/file.rs says what these mean. */
enum file_flag {
    FILE_IS_TCP = 1,
    FILE_AWAITS_ANSWER = 2,
    FILE_AWAITS_ROOM = 4,
    FILE_AMONG_SOCKETS = 8,
    FILE_HOLDS_DATA_BACK = 16,
    FILE_OWES_ACKNOWLEDGEMENT = 32,
    FILE_HAS_RETRANSMITTED = 64,
};

/* The file that one wait is for. It fills one cell. */
struct file_use {
    u64 inode;
    u32 device;
    s32 descriptor;
    u32 ticks_since_sent; /* these three only at a wake, and for TCP */
    u32 round_trip_us;
    u32 least_round_trip_us;
    u8 kind;
    u8 flags;
    u8 pad[2];
};

#define FILE_NAME_BYTES 128
#define PATH_PART_BYTES 32
#define FILE_NAME_CELLS 6

struct file_name {
    u64 inode;
    u32 device;
    s32 descriptor;
    u64 peer_inode; /* of a Unix socket's other end */
    u16 family;     /* of a socket; else 0 */
    u16 port;
    u16 own_port;
    u16 pad;
    u8 text[FILE_NAME_BYTES]; /* the peer's address, or the last parts of a path */
};

struct watch_list_key {
    u64 address;
    s64 kernel_tid;
};

/* A call of epoll, and those before it that have not been told. */
struct polls {
    u64 time;
    u64 previous; /* the time of the call or the wake before; 0 if that is unknown */
    s32 tid;
    s32 descriptor;
    u32 untold;
    u32 cpu;
};

#define NO_SLOT (~0U)

/* What the task iterator writes for each task that should have a slot. */
struct listing {
    u32 slot;
    u16 cpu;
    u8 activity;
    u8 has_name;
    s64 kernel_tid;
    struct call call;
    struct file_use file;
    struct file_name name;
};
