/* Reads the kernel's memory with plain loads, which cost less than a helper's call. */
#pragma once

#include "kernel.h"

/* The kernel's id for pt_regs; libbpf would give up on one that is ambiguous. It is 0 if these
 * programs may not call bpf_rdonly_cast, and then the loader removes the calls. */
const volatile u32 direct_type;

INLINE bool reads_directly(void) {
    return direct_type;
}

/* Any numbers can be read from there, as far as pt_regs reaches. The verifier turns the call into a
 * move, and a load that faults gives 0. */
INLINE const void *direct(u64 address) {
    return bpf_rdonly_cast((void *)address, direct_type);
}
