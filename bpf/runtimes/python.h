/* Copies what names the Python frames of the current thread. It only follows pointers: user space
 * walks the copy again, and checks and decodes it.
 *
 * Names are copied with every sample, so neither a process's exit nor the reuse of a code object's
 * memory can leave a frame with a wrong name, or none. */
#pragma once

#include "../parts.h"
#include "../registers.h"

#define MAX_PYTHON_FRAMES 512
#define MAX_INTERPRETERS 16
/* Two loops of this many steps, one inside the other, search the threads. */
#define SEARCH_STEPS 64
#define THREAD_STATE_BYTES 256
/* From 3.14, the low bits of a frame's references are flags. */
#define REFERENCE_FLAGS 3

/* src/runtimes/python/kernel.rs fills this in, field by field. */
struct python_runtime {
    u64 first_interpreter; /* the address of the pointer to it */
    u64 only_gil;          /* its address; 0 if each interpreter points to one */
    u16 gil;
    u16 next_interpreter;
    u16 first_thread;
    u16 next_thread;
    u16 thread_id;
    u16 frame_holder; /* 0: the thread's state itself */
    u16 current_frame;
    u16 previous_frame;
    u16 code;
    u16 name;
    u16 file;
    u8 has_markers;
    u8 parks;
};

/* By pid. User space adds a process once it has seen it map an interpreter. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, s32);
    __type(value, struct python_runtime);
} python_runtimes SEC(".maps");

/* Where each thread's state was last found, by tid. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1);
    __type(key, s32);
    __type(value, u64);
} python_threads SEC(".maps");

/* The other way round: tids, by the addresses of their states. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1);
    __type(key, struct process_address);
    __type(value, s32);
} python_thread_ids SEC(".maps");

/* A pthread_t is the thread pointer on x86, and lies just below it on arm64. */
INLINE bool is_state_of(u64 state, u64 thread_id_at, u64 thread_pointer) {
    return thread_pointer - user_word(state + thread_id_at) < SMALLEST_PAGE;
}

/* 0 if the thread is running no Python function in that state's interpreter. */
INLINE u64 current_frame(const struct python_runtime *runtime, u64 state) {
    u64 holder = runtime->frame_holder ? user_word(state + runtime->frame_holder) : state;
    u64 frame = user_word(holder + runtime->current_frame);
    bool is_bare = frame && runtime->has_markers && !user_word(frame + runtime->previous_frame);
    return is_bare ? 0 : frame;
}

/* Returns the thread's state, or 0 at the end of the list, or else where to go on. */
__noinline u64 skip_other_threads(u64 state, u64 thread_id_at, u64 next_at, u64 thread_pointer) {
    for (u32 i = 0; i < SEARCH_STEPS && state && !is_state_of(state, thread_id_at, thread_pointer);
         i++)
        state = user_word(state + next_at);
    return state;
}

__noinline u64 search_threads(u64 state, u64 thread_id_at, u64 next_at, u64 thread_pointer) {
    for (u32 i = 0; i < SEARCH_STEPS && state; i++) {
        state = skip_other_threads(state, thread_id_at, next_at, thread_pointer);
        if (state && is_state_of(state, thread_id_at, thread_pointer))
            return state;
    }
    return 0;
}

/* A thread has a state in each interpreter that it has entered, and the newest comes first. */
__noinline u64 find_thread_state(s32 pid, s32 tid, u64 thread_pointer) {
    const struct python_runtime *runtime = bpf_map_lookup_elem(&python_runtimes, &pid);
    if (!runtime)
        return 0;
    u64 interpreter = user_word(runtime->first_interpreter);
    u64 *last = bpf_map_lookup_elem(&python_threads, &tid), state = last ? *last : 0;
    if (state && !user_word(interpreter + runtime->next_interpreter) &&
        is_state_of(state, runtime->thread_id, thread_pointer) && current_frame(runtime, state))
        return state;

    for (u32 i = 0; i < MAX_INTERPRETERS && interpreter; i++) {
        state = search_threads(user_word(interpreter + runtime->first_thread), runtime->thread_id,
                               runtime->next_thread, thread_pointer);
        if (state && current_frame(runtime, state)) {
            bpf_map_update_elem(&python_threads, &tid, &state, BPF_ANY);
            return state;
        }
        interpreter = user_word(interpreter + runtime->next_interpreter);
    }
    return 0;
}

/* The bytes follow `copy`. An object may be shorter than its room, and end its mapping. */
INLINE void copy_object(struct object_copy *copy, u32 room, u64 address) {
    *copy = (struct object_copy){address, address ? room : 0, room};
    if (!address || !bpf_probe_read_user(copy + 1, room, (void *)address))
        return;
    u64 size = SMALLEST_PAGE - address % SMALLEST_PAGE;
    barrier_var(size);
    copy->size = size < room && !bpf_probe_read_user(copy + 1, size, (void *)address) ? size : 0;
}

/* Submits one part, and returns the caller's frame. */
__noinline u64 copy_python_frame(s32 pid, u64 frame, u32 cpu, u32 sample_kind) {
    const struct python_runtime *runtime = bpf_map_lookup_elem(&python_runtimes, &pid);
    struct runtime_frame *part = runtime ? reserve_part(sample_kind, sizeof *part) : 0;
    if (!part)
        return NOT_COPIED;
    part->head = (struct record_head){cpu, RECORD_OBJECTS, sample_kind};
    u64 code = user_word(frame + runtime->code) & ~(u64)REFERENCE_FLAGS;
    copy_object(&part->frame, sizeof part->frame_bytes, frame);
    copy_object(&part->code, sizeof part->code_bytes, code);
    copy_object(&part->name, sizeof part->name_bytes, user_word(code + runtime->name));
    copy_object(&part->file, sizeof part->file_bytes, user_word(code + runtime->file));
    if (!submit_record(part))
        return NOT_COPIED;
    /* The target's memory may hold that very value, and the part must be counted all the same. */
    u64 caller = user_word(frame + runtime->previous_frame);
    return caller == NOT_COPIED ? 0 : caller;
}

/* Returns the number of parts. */
__noinline u32 copy_python_frames(s32 pid, u64 frame, u32 cpu, u32 sample_kind) {
    u32 parts = 0;
    for (; parts < MAX_PYTHON_FRAMES && frame; parts++) {
        frame = copy_python_frame(pid, frame, cpu, sample_kind);
        if (frame == NOT_COPIED)
            break;
    }
    return parts;
}

/* A process that user space has yet to hear of may have been forked by an interpreter. */
INLINE void copy_python_stack(struct sample *sample, s32 parent) {
    s32 pid = sample->pid;
    const struct python_runtime *runtime = bpf_map_lookup_elem(&python_runtimes, &pid);
    if (!runtime) {
        pid = parent;
        runtime = bpf_map_lookup_elem(&python_runtimes, &pid);
    }
    u64 state = runtime ? find_thread_state(pid, sample->tid, sample->thread_pointer) : 0;
    if (!runtime || !state)
        return;
    struct process_address key = {state, sample->pid};
    s32 tid = sample->tid, *known = bpf_map_lookup_elem(&python_thread_ids, &key);
    if (!known || *known != tid)
        bpf_map_update_elem(&python_thread_ids, &key, &tid, BPF_ANY);
    sample->runtime_thread = state;
    copy_range(sample, state, state + THREAD_STATE_BYTES);
    sample->head.count += copy_python_frames(pid, current_frame(runtime, state), sample->head.cpu,
                                             sample->head.sample_kind);
}
