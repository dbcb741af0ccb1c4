/* The processes in Go. src/runtimes/go/mod.rs fills the map. */
#pragma once

#include "../abi.h"

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, s32);
    __type(value, u8);
} go_processes SEC(".maps");

INLINE bool is_go_process(s32 pid) {
    return bpf_map_lookup_elem(&go_processes, &pid);
}
