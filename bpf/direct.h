/* Reads the kernel's memory with plain loads, where bpf_probe_read_kernel would cost four calls. */
#pragma once

#include "kernel.h"

/* The kernel lets these programs call bpf_rdonly_cast. If not, the loader removes the calls. */
const volatile bool reads_directly;

/* The verifier turns the call into a move. A load that faults gives 0. */
#define DIRECT(type, address)                                                                      \
    ((type *)bpf_rdonly_cast((void *)(address), bpf_core_type_id_kernel(type)))

INLINE u32 direct_u32(u64 address) {
    /* The type must be a struct. This one begins with 32 bits. */
    return DIRECT(struct upid, address)->nr;
}
