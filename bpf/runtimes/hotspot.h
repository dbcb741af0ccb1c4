/* Notes what a Java thread waits for as it blocks. Each thread parks on futexes of its own, so the
 * futex tells nothing. src/runtimes/hotspot/note.rs reads the note. */
#pragma once

#include "../abi.h"
#include "../parts.h"
#include "../registers.h"

/* The JVM's own frames take less of a stack than this, below the last Java frame. */
#define MAX_JVM_FRAME_BYTES (64 << 10)
#define UNKNOWN_DISTANCE 0xffff
#define MAX_PTHREAD_BYTES 2560
/* The status of a java.lang.Thread in Thread.sleep. */
#define JAVA_SLEEPING 0xe1

enum hotspot_awaited {
    AWAITS_SAFEPOINT = 1,
    AWAITS_TIME,
    AWAITS_MONITOR,
    AWAITS_NOTICE,
    AWAITS_BLOCKER,
};

enum hotspot_references { REFERENCES_PLAIN, REFERENCES_NARROW, REFERENCES_COLOURED };

/* src/runtimes/hotspot/kernel.rs fills this in, field by field. */
struct hotspot_vm {
    u64 variables_start; /* of libjvm */
    u64 variables_end;
    u64 collections; /* the address of their count */
    u64 heap_base;
    u16 thread_pointer_distance; /* from the C library's record of a thread */
    u16 current_thread;          /* in that record */
    u16 thread_bytes;
    u16 last_java_sp; /* these four are in a JavaThread */
    u16 pending_monitor;
    u16 waiting_monitor;
    u16 thread_object;
    u16 blocker; /* these four are in a java.lang.Thread */
    u16 native_thread;
    u16 status_holder; /* 0: it holds its status itself */
    u16 status;
    u16 monitor_object;
    u16 monitor_owner;
    u16 lock_owner;
    u16 class_offset;
    u16 class_first_bit;
    u16 references;
    u16 reference_shift;
    u16 pad[2];
};

/* It takes the place of a call's value and memory. */
struct hotspot_note {
    u32 class_number;
    u64 address; /* with a `hotspot_awaited` in its low bits */
    u64 owner;
    u32 collections;
} __attribute__((packed, aligned(4)));

/* By pid. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, s32);
    __type(value, struct hotspot_vm);
} hotspot_vms SEC(".maps");

/* The current JavaThread, if it has Java frames and `slot` holds its address. Else 0. */
__noinline u64 java_thread_in(u64 slot, u64 last_java_sp, u64 sp) {
    u64 thread = user_word(slot);
    return thread && user_word(thread + last_java_sp) - sp < MAX_JVM_FRAME_BYTES ? thread : 0;
}

__noinline u64 current_java_thread(s32 pid) {
    struct hotspot_vm *vm = bpf_map_lookup_elem(&hotspot_vms, &pid);
    if (!vm)
        return 0;
    struct task_struct *task = current_task();
    u64 sp = 0, slot = thread_pointer(task) + vm->current_thread;
    bpf_probe_read_kernel(&sp, sizeof sp, user_registers(task) + REGISTER_SP);
#ifdef __TARGET_ARCH_arm64
    /* The record lies below the thread pointer, and only the C library knows its size. */
    if (vm->thread_pointer_distance == UNKNOWN_DISTANCE) {
        for (u32 distance = 0; distance < MAX_PTHREAD_BYTES; distance += sizeof(u64)) {
            if (java_thread_in(slot - distance, vm->last_java_sp, sp)) {
                vm->thread_pointer_distance = distance;
                break;
            }
        }
    }
#endif
    return java_thread_in(slot - vm->thread_pointer_distance, vm->last_java_sp, sp);
}

/* Takes the marks of the generational ZGC off a reference. */
INLINE u64 uncoloured(u64 reference) {
#ifdef __TARGET_ARCH_x86
    /* One of bits 12 to 15 is set, and the address begins just above it. */
    u64 remap_bit = reference & 0xf000;
    return remap_bit ? reference / (2 * remap_bit) : 0;
#else
    return reference >> 16;
#endif
}

__noinline u64 object_of_handle(s32 pid, u64 handle) {
    const struct hotspot_vm *vm = bpf_map_lookup_elem(&hotspot_vms, &pid);
    u64 reference = user_word(user_word(handle));
    return vm && vm->references == REFERENCES_COLOURED ? uncoloured(reference) : reference;
}

__noinline u64 object_in_field(s32 pid, u64 object, u64 offset) {
    const struct hotspot_vm *vm = bpf_map_lookup_elem(&hotspot_vms, &pid);
    if (!vm || !object)
        return 0;
    if (vm->references == REFERENCES_NARROW) {
        u32 narrow;
        bpf_probe_read_user(&narrow, sizeof narrow, (void *)(object + offset));
        return narrow ? vm->heap_base + ((u64)narrow << vm->reference_shift) : 0;
    }
    u64 reference = user_word(object + offset);
    return vm->references == REFERENCES_COLOURED ? uncoloured(reference) : reference;
}

/* Where `note_java_wait` leaves its note. Only the hook on switches uses it. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, u32);
    __type(value, struct hotspot_note);
} hotspot_notes SEC(".maps");

/* Returns whether it has left a note. */
__noinline u32 note_java_wait(s32 pid, u64 futex) {
    u32 zero = 0;
    const struct hotspot_vm *vm = bpf_map_lookup_elem(&hotspot_vms, &pid);
    struct hotspot_note *note = bpf_map_lookup_elem(&hotspot_notes, &zero);
    u64 thread = current_java_thread(pid);
    if (!vm || !note || !thread)
        return false;
    *note = (struct hotspot_note){.address = AWAITS_SAFEPOINT};
    if (futex >= vm->variables_start && futex < vm->variables_end)
        return true;

    u64 object, pending = user_word(thread + vm->pending_monitor);
    u64 monitor = pending ?: user_word(thread + vm->waiting_monitor);
    if (monitor) {
        object = object_of_handle(pid, monitor + vm->monitor_object);
        note->address = monitor | (pending ? AWAITS_MONITOR : AWAITS_NOTICE);
        note->owner = user_word(monitor + vm->monitor_owner);
    } else {
        u64 own_object = object_of_handle(pid, thread + vm->thread_object);
        /* The futex of LockSupport.park is part of the JavaThread. */
        if (futex - thread >= vm->thread_bytes) {
            if (vm->status_holder)
                own_object = object_in_field(pid, own_object, vm->status_holder);
            note->address = AWAITS_TIME;
            return own_object && (u32)user_word(own_object + vm->status) == JAVA_SLEEPING;
        }
        object = object_in_field(pid, own_object, vm->blocker);
        if (!object)
            return false;
        u64 owner = object_in_field(pid, object, vm->lock_owner);
        note->address = object | AWAITS_BLOCKER;
        note->owner = owner ? user_word(owner + vm->native_thread) : 0;
    }
    note->class_number = user_word(object + vm->class_offset) >> vm->class_first_bit;
    note->collections = user_word(vm->collections);
    return true;
}

INLINE void recognise_java_wait(struct call *call, s32 pid) {
    u32 zero = 0;
    if (!bpf_map_lookup_elem(&hotspot_vms, &pid) || !note_java_wait(pid, call->address))
        return;
    const struct hotspot_note *note = bpf_map_lookup_elem(&hotspot_notes, &zero);
    if (note) {
        __builtin_memcpy(&call->value, note, sizeof *note);
        call->has_memory = MEMORY_OF_RUNTIME_NOTE;
        /* All of a thread's waits are at one instruction, and many at one depth of its stack. */
        call->site ^= (note->class_number + note->address % 8) * GOLDEN_RATIO >> 48;
    }
}
