/* What an event loop does between its blocks, and what ends a wait on a file.
 *
 * A loop that has more work than time polls without ever sleeping, so its switches look like those
 * of a loop that is stuck. Only the calls can tell them apart. They are counted here, in a kprobe
 * on epoll's own function, which costs other system calls nothing. A kernel without kprobes has
 * only the tracepoint of all system calls. User space attaches that for a while, when a loop looks
 * stuck. */
#pragma once

#include "files.h"
#include "registers.h"
#include "runtimes/all.h"
#include "slots.h"

/* A loop that does not sleep is reported this often. A longer iteration is reported by itself. */
#define POLLS_TOLD_EVERY_NS 10000000ULL
/* A loop looks stuck when it has been away from its poll for this long. */
#define SUSPICIOUS_ABSENCE_NS 15000000ULL
/* An iteration that lasts this long under watch is taken to have begun before the watch did, */
#define CONVINCING_ABSENCE_NS 25000000ULL
/* but by no more than it takes user space to begin watching. */
#define MAX_WATCH_LAG_NS 100000000ULL

/* By slot. */
struct watcher {
    u64 polled_at; /* when it last called epoll, or was woken there; 0 if that is unknown */
    u64 told_until;
    u64 last_client; /* a mark of the socket that last woke it, if that was a client's */
    u32 polls;       /* since `told_until` */
    s32 descriptor;  /* that it is blocked on, if its clock says `awaits_file` */
    u64 is_parked;   /* it has waited on a futex since `polled_at`, perhaps while another polls */
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, u32);
    __type(value, struct watcher);
} watchers SEC(".maps");

/* The probe may be interrupted by a switch, so it cannot write the event ring. */
struct {
    __uint(type, BPF_MAP_TYPE_QUEUE);
    __uint(max_entries, 1);
    __type(value, struct polls);
} told_polls SEC(".maps");

u64 lost_polls;
/* When a loop last looked stuck. */
u64 loop_suspected_at;
/* Set by user space: earlier calls may have gone unseen. */
u64 polls_watched_since;

enum awaited_file { AWAITS_NO_FILE, AWAITS_EPOLL, AWAITS_TCP };

/* Has the wake that ends this wait look at its file again, if that will tell more. */
INLINE void await_file(struct slot *slot, u32 index, const struct file_use *use) {
    if (use->kind != FILE_EPOLL && !(use->flags & FILE_IS_TCP))
        return;
    struct watcher *watcher = bpf_map_lookup_elem(&watchers, &index);
    if (watcher) {
        watcher->descriptor = use->descriptor;
        slot->clock.awaits_file = use->kind == FILE_EPOLL ? AWAITS_EPOLL : AWAITS_TCP;
    }
}

/* The file that is waking an epoll has just been put at the end of its list. 0 after a timeout. */
INLINE u64 last_ready_file(struct file *epoll) {
    struct eventpoll *instance = BPF_CORE_READ(epoll, private_data);
    void *last = BPF_CORE_READ(instance, rdllist.prev);
    if (last == (void *)instance + bpf_core_field_offset(struct eventpoll, rdllist))
        return 0;
    struct epitem *item = last - bpf_core_field_offset(struct epitem, rdllink);
    return (u64)BPF_CORE_READ(item, ffd.file);
}

/* Writes which file is waking a task. It is not static, so that it is verified once. */
__noinline u32 emit_readiness(u64 task, u32 index, u32 awaited, s32 tid, u64 now) {
    struct watcher *watcher = bpf_map_lookup_elem(&watchers, &index);
    struct examined *examined = examined_at(AT_WAKE);
    struct moment moment = {now};
    if (!watcher || !examined || !locate(&moment))
        return 0;
    u64 file = file_of(task, watcher->descriptor), mark = 0;
    if (awaited == AWAITS_EPOLL) {
        watcher->polled_at = now;
        watcher->told_until = now;
        watcher->polls = 0;
        watcher->is_parked = false;
        u64 epoll = file;
        file = last_ready_file((void *)epoll);
        /* A thread that serves one client would say the same at each request. */
        mark = (file ^ epoll << 8) + (now >> NAMING_EPOCH_SHIFT);
        if (!file || mark == watcher->last_client)
            return 0;
    }
    u32 kind = examine_file(AT_WAKE, file, -1, 0);
    if (kind < FILE_SOCKET)
        return 0;
    watcher->last_client = kind == FILE_ACCEPTED ? mark : 0;
    if (examined->has_name)
        emit_file_name(AT_WAKE, tid, now);
    emit(&moment, (struct event){.kind = EVENT_READY, .tid = tid}, (void *)&examined->use);
    return 0;
}

/* The task of this slot is running, or is about to block somewhere else than in its loop. */
INLINE void check_absence_from_loop(const struct slot *slot, u32 index, u64 now, bool parks) {
    struct watcher *watcher = bpf_map_lookup_elem(&watchers, &index);
    if (!watcher || LIKELY(!watcher->polled_at))
        return;
    if (parks)
        watcher->is_parked = true;
    else if (!watcher->is_parked && now - watcher->polled_at >= SUSPICIOUS_ABSENCE_NS &&
             !runtime_shares_its_poll(slot->identity.pid))
        loop_suspected_at = now;
}

/* When the iteration that ends now began; 0 if that is unknown. */
INLINE u64 start_of_iteration(const struct watcher *watcher, u64 now) {
    u64 watched_since = polls_watched_since;
    if (watcher->polled_at >= watched_since)
        return watcher->polled_at;
    if (now < watched_since + CONVINCING_ABSENCE_NS)
        return 0;
    return later(watcher->polled_at, watched_since - MAX_WATCH_LAG_NS);
}

INLINE int count_poll(s32 descriptor) {
    u32 index;
    struct slot *slot = current_slot(&index);
    if (!slot || slot->role != ROLE_TARGET)
        return 0;
    struct watcher *watcher = bpf_map_lookup_elem(&watchers, &index);
    u64 now = bpf_ktime_get_ns();
    if (!watcher || !in_window(now))
        return 0;
    if (now - watcher->told_until >= POLLS_TOLD_EVERY_NS) {
        struct polls polls = {now,
                              start_of_iteration(watcher, now),
                              slot->tid,
                              descriptor,
                              watcher->polls,
                              bpf_get_smp_processor_id()};
        if (bpf_map_push_elem(&told_polls, &polls, BPF_ANY))
            __sync_fetch_and_add(&lost_polls, 1);
        watcher->told_until = now;
        watcher->polls = 0;
    } else {
        watcher->polls++;
    }
    watcher->polled_at = now;
    watcher->is_parked = false;
    return 0;
}

SEC("kprobe")
int on_epoll_wait(u64 *registers) {
    return count_poll(registers[REGISTER_FIRST_ARGUMENT]);
}

SEC("tp_btf/sys_enter")
int on_system_call(u64 *arguments) {
    u64 registers = arguments[0], number = arguments[1];
    barrier_var(number);
    if (number >= sizeof call_shapes || LIKELY(call_shapes[number] != SHAPE_EPOLL))
        return 0;
    return count_poll(kernel_word(registers + REGISTER_FIRST_ARGUMENT * sizeof(u64)));
}
