/* Counts how often each lock of one process is released, for `locks --acquisitions`.
 *
 * This object is loaded once for each process, so it needs no pids. It probes releases because each
 * acquisition has exactly one, while a call that tries to acquire may fail. */
#include "registers.h"

/* These are indexes into pt_regs. */
#ifdef __TARGET_ARCH_arm64
#define REGISTER_FIRST_ARGUMENT 0
#define REGISTER_LINK 30
#else
#define REGISTER_FIRST_ARGUMENT 14
#endif

#define MAX_LOCKS 8192
/* A runtime's lock object has its lock, or a pointer to that, after a header of two words. */
#define OBJECT_HEADER_BYTES 16
/* A lock that lies in the object is one byte, so any larger value is a pointer. */
#define LARGEST_INLINE_LOCK 0xff

enum lock_type {
    LOCK_MUTEX,
    LOCK_RWLOCK,
    LOCK_RUNTIME_SEMAPHORE,
    LOCK_RUNTIME_BYTE,
};

struct releases {
    u64 count;
    /* This is the return address of the first release. */
    u64 caller;
    /* This much of the count is of earlier locks at the same address. */
    u64 earlier_count;
    enum lock_type type;
    u32 is_freed;
};

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, MAX_LOCKS);
    __type(key, u64);
    __type(value, struct releases);
} releases SEC(".maps");

/* The skeleton describes only the types of globals. */
struct releases first_release;

bool is_counting;
/* Each hit costs the process time, whether or not it is counted. User space says how much. */
u64 cost_of_mutex_probe;
u64 cost_of_rwlock_probe;
u64 cost_of_object_release_probe;
u64 cost_of_object_free_probe;
u64 spent;
/* These releases were of locks for which the table had no room. */
u64 uncounted;

INLINE u64 word_at(u64 address) {
    u64 word;
    bpf_probe_read_user(&word, sizeof word, (void *)address);
    return word;
}

INLINE u64 return_address(const u64 *registers) {
#ifdef __TARGET_ARCH_arm64
    return registers[REGISTER_LINK];
#else
    return word_at(registers[REGISTER_SP]);
#endif
}

INLINE int count_release(const u64 *registers, u64 lock, enum lock_type type) {
    if (!ONCE(is_counting))
        return 0;
    struct releases *known = bpf_map_lookup_elem(&releases, &lock);
    if (!known) {
        struct releases none = {.caller = return_address(registers), .type = type};
        /* This fails if another thread has just added the lock, which is as good. */
        bpf_map_update_elem(&releases, &lock, &none, BPF_NOEXIST);
        known = bpf_map_lookup_elem(&releases, &lock);
    }
    if (known && known->is_freed) {
        known->earlier_count = known->count;
        known->is_freed = false;
    }
    __sync_fetch_and_add(known ? &known->count : &uncounted, 1);
    return 0;
}

SEC("uprobe")
int on_mutex_release(const u64 *registers) {
    __sync_fetch_and_add(&spent, cost_of_mutex_probe);
    return count_release(registers, registers[REGISTER_FIRST_ARGUMENT], LOCK_MUTEX);
}

SEC("uprobe")
int on_rwlock_release(const u64 *registers) {
    __sync_fetch_and_add(&spent, cost_of_rwlock_probe);
    return count_release(registers, registers[REGISTER_FIRST_ARGUMENT], LOCK_RWLOCK);
}

/* A lock object is known by the address on which its waiters block. */
INLINE u64 lock_of_object(const u64 *registers, enum lock_type *type) {
    u64 field = registers[REGISTER_FIRST_ARGUMENT] + OBJECT_HEADER_BYTES;
    u64 value = word_at(field);
    *type = value > LARGEST_INLINE_LOCK ? LOCK_RUNTIME_SEMAPHORE : LOCK_RUNTIME_BYTE;
    return value > LARGEST_INLINE_LOCK ? value : field;
}

SEC("uprobe")
int on_lock_object_release(const u64 *registers) {
    __sync_fetch_and_add(&spent, cost_of_object_release_probe);
    enum lock_type type;
    u64 lock = lock_of_object(registers, &type);
    return count_release(registers, lock, type);
}

/* An interpreter makes and frees many locks as it starts, and the program's own get their memory.
 */
SEC("uprobe")
int on_lock_object_free(const u64 *registers) {
    __sync_fetch_and_add(&spent, cost_of_object_free_probe);
    enum lock_type type;
    u64 lock = lock_of_object(registers, &type);
    struct releases *known = bpf_map_lookup_elem(&releases, &lock);
    if (known)
        known->is_freed = true;
    return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
