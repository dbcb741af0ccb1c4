/* The kernel's sleeping locks and their waiters, declared as the types of kernel.h are.
 * No kernel has both `wait_list` and `first_waiter`. */
#pragma once

#include "kernel.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct list_head {
    struct list_head *next;
    struct list_head *prev;
};

struct mutex_waiter {
    struct list_head list;
    struct task_struct *task;
};

struct mutex {
    struct list_head wait_list;
    struct mutex_waiter *first_waiter;
};

struct rwsem_waiter {
    struct list_head list;
    struct task_struct *task;
};

struct rw_semaphore {
    struct list_head wait_list;
    struct rwsem_waiter *first_waiter;
};

struct semaphore_waiter {
    struct list_head list;
    struct task_struct *task;
};

struct semaphore {
    struct list_head wait_list;
    struct semaphore_waiter *first_waiter;
};

struct wait_queue_entry {
    void *private; /* the task */
    struct list_head entry;
};

struct percpu_rw_semaphore {
    struct {
        struct task_struct *task;
    } writer;
    struct {
        struct list_head head;
    } waiters;
};

struct rt_mutex_base {
    struct task_struct *owner;
};

struct rt_mutex_waiter {
    struct rt_mutex_base *lock;
};

struct rwbase_rt {
    struct {
        int counter;
    } readers;
    struct rt_mutex_base rtmutex;
};

#pragma clang attribute pop
