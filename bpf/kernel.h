/* The few kernel types that peeka reads. libbpf finds each field in the running kernel's BTF;
 * a name with three underscores is the same type as some kernels spell it. */
#pragma once

#include "types.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define BPF_MAP_TYPE_HASH 1
#define BPF_MAP_TYPE_ARRAY 2
#define BPF_MAP_TYPE_PERCPU_ARRAY 6
#define BPF_MAP_TYPE_LRU_HASH 9
#define BPF_MAP_TYPE_QUEUE 22
#define BPF_MAP_TYPE_RINGBUF 27
#define BPF_RB_NO_WAKEUP 1
#define BPF_RB_AVAIL_DATA 0
#define BPF_RB_RING_SIZE 1
#define BPF_ANY 0
#define BPF_NOEXIST 1
#define BPF_F_MMAPABLE (1 << 10)

#define TASK_INTERRUPTIBLE 0x1
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_STOPPED 0x4
#define TASK_TRACED 0x8
#define TASK_PARKED 0x40
#define TASK_DEAD 0x80
#define TASK_NOLOAD 0x400
#define TASK_NEW 0x800
#define TASK_RTLOCK_WAIT 0x1000
#define TASK_FROZEN 0x8000
#define EXIT_ZOMBIE 0x20
#define PF_EXITING 0x4
#define PF_FROZEN 0x10000 /* before Linux 6.1 */
#define PF_KTHREAD 0x200000

#define SOFTIRQ_OFFSET 0x100

enum bpf_func_id { BPF_FUNC_get_current_task_btf = 158, BPF_FUNC_task_pt_regs = 175 };

/* libbpf finds the value in the running kernel. */
enum cpuhp_state { CPUHP_AP_PERF_ONLINE = 1 };

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct kernfs_node {
    u64 id;
};

struct cgroup_root {
    int hierarchy_id;
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
    struct cgroup_root *root;
};

struct css_set {
    struct cgroup_subsys_state *subsys[1];
    struct cgroup *dfl_cgrp;
};

struct task_group {
    struct cgroup_subsys_state css;
};

struct rq {
    u64 prev_irq_time;
    u64 prev_steal_time_rq;
};

struct cfs_rq {
    struct rq *rq;
    int throttle_count;
};

struct sched_entity {
    struct cfs_rq *cfs_rq;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct thread_info {
    u32 cpu;
    u64 preempt_count; /* arm64 */
};

struct pt_regs {
    unsigned long sp;
};

struct mm_struct {
    unsigned long start_stack;
    struct {
    } mmap_lock;
};

struct thread_struct {
    unsigned long fsbase; /* x86 */
    struct {
        unsigned long tp_value;
    } uw; /* arm64 */
};

struct restart_block {
    struct {
        u32 *uaddr;
        u32 val;
    } futex;
};

struct sigpending {
    struct {
        unsigned long sig[1];
    } signal;
};

struct task_struct {
    struct thread_info thread_info;
    unsigned int __state;
    unsigned int flags;
    int on_cpu;
    int on_rq;
    int prio;
    struct sched_entity se;
    struct task_group *sched_task_group;
    bool throttled;
    int nr_cpus_allowed;
    int exit_state;
    unsigned int in_iowait : 1;
    unsigned int frozen : 1;
    struct files_struct *files;
    int pid;
    int tgid;
    struct task_struct *real_parent;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    char comm[16];
    struct css_set *cgroups;
    void *stack;
    struct mm_struct *mm;
    unsigned int in_execve : 1;
    struct sigpending pending;
    struct restart_block restart_block;
    unsigned long nvcsw;
    unsigned long nivcsw;
    struct rt_mutex_waiter *pi_blocked_on;
    int softirq_disable_cnt; /* PREEMPT_RT */
    struct thread_struct thread;
};

struct task_struct___old {
    long state;
    unsigned int cpu;
};

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

#pragma clang attribute pop
