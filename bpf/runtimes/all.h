/* The places at which language runtimes take part. A runtime does
 * nothing in a process that user space has not put in its map. */
#pragma once

#include "go.h"
#include "hotspot.h"
#include "python.h"
#include "python_locks.h"

/* Adds to a sample of the current thread the memory that names the language's frames. */
INLINE void copy_runtime_stack(struct sample *sample, s32 parent) {
    copy_python_stack(sample, parent);
}

/* Turns the current thread's wait on a futex into one for the runtime's lock that it is part of. */
INLINE void recognise_runtime_lock(struct call *call, s32 pid) {
    recognise_python_lock(call, pid);
    recognise_java_wait(call, pid);
}

/* Whether any thread of the process may do the polling, so that none of them is an event loop. */
INLINE bool runtime_shares_its_poll(s32 pid) {
    return is_go_process(pid);
}

/* Whether a thread's callers may lie on another stack, though its own has a known end. */
INLINE bool runtime_switches_stacks(s32 pid) {
    return is_go_process(pid);
}
