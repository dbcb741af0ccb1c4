/* The two places at which language runtimes take part. A runtime does
 * nothing in a process that user space has not put in its map. */
#pragma once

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
