/* Follows the descriptor of a blocking call to its file, and tells what that is.
 *
 * Each wait gets a short `file_use`. A name is longer, so it is read only when the file has not
 * been named lately. Nothing here holds a reference: a file that goes away meanwhile reads as
 * zeros. */
#pragma once

#include "kernel_locks.h"
#include "rings.h"
#include "sockets.h"

#define NAMED_FILE_BITS 12
/* A file that is still in use is named again after 8.6 s, so readers need not remember for long. */
#define NAMING_EPOCH_SHIFT 33
/* So many of the descriptors of a poll or select are looked at. */
#define WATCHED_DESCRIPTORS 4
#define POLLIN 1
#define POLLOUT 4

u64 named_files[1 << NAMED_FILE_BITS];

/* The first entries of a poll's array, or one word of a select's set. */
union watch_list {
    struct {
        s32 descriptor;
        u16 events;
        u16 returned_events;
    } entries[WATCHED_DESCRIPTORS];
    u64 bits;
    struct words words;
};

/* Where the functions below leave their results, which are too large for the stack. */
struct examined {
    struct file_use use;
    struct file_name name;
    u64 has_name;
    union watch_list list;
};

/* A hook may interrupt a listing, so each occasion has its own. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, OCCASIONS);
    __type(key, u32);
    __type(value, struct examined);
} examined_files SEC(".maps");

INLINE struct examined *examined_at(u32 occasion) {
    return bpf_map_lookup_elem(&examined_files, &occasion);
}

/* 0 if the task has no such descriptor. */
__noinline u64 file_of(u64 task, u32 descriptor) {
    struct fdtable *table = BPF_CORE_READ((struct task_struct *)task, files, fdt);
    if (descriptor >= BPF_CORE_READ(table, max_fds))
        return 0;
    return kernel_word((u64)BPF_CORE_READ(table, fd) + descriptor * sizeof(u64));
}

__noinline u32 kind_of_file(u64 file, u64 inode) {
    u16 type = BPF_CORE_READ((struct inode *)inode, i_mode) & S_IFMT;
    if (type == S_IFIFO)
        return FILE_PIPE;
    if (type == S_IFSOCK)
        return kind_of_socket(sock_of((void *)file));
    return type == S_IFREG || type == S_IFDIR || type == S_IFBLK ? FILE_STORED : FILE_OTHER;
}

/* The last few parts of a path, the leaf first, each in its own stretch of the text. */
INLINE void name_dentry(struct dentry *dentry, struct file_name *name) {
    for (u32 part = 0; part < FILE_NAME_BYTES / PATH_PART_BYTES; part++) {
        struct dentry *parent = BPF_CORE_READ(dentry, d_parent);
        if (parent == dentry)
            break;
        bpf_probe_read_kernel_str(name->text + part * PATH_PART_BYTES, PATH_PART_BYTES,
                                  BPF_CORE_READ(dentry, d_name.name));
        dentry = parent;
    }
}

/* Whether the file that has just been examined is due to be named. If so, its name is begun. */
INLINE bool begin_name(struct examined *examined, u32 occasion) {
    const struct file_use *use = &examined->use;
    u64 file = use->inode ^ (u64)use->device << 32;
    u64 *named = &named_files[file * GOLDEN_RATIO >> (64 - NAMED_FILE_BITS)];
    u64 mark = file ^ (bpf_ktime_get_ns() >> NAMING_EPOCH_SHIFT) * GOLDEN_RATIO;
    if (occasion != AT_LISTING) {
        if (*named == mark)
            return false;
        *named = mark;
    }
    examined->has_name = true;
    examined->name =
        (struct file_name){.inode = use->inode, .device = use->device, .descriptor = -1};
    return true;
}

__noinline u32 name_file(u32 occasion, u64 file_address) {
    struct examined *examined = examined_at(occasion);
    struct file *file = (void *)file_address;
    if (!examined || !begin_name(examined, occasion))
        return 0;
    examined->name.descriptor = examined->use.descriptor;
    if (examined->use.kind >= FILE_SOCKET)
        name_peer(sock_of(file), &examined->name);
    else
        name_dentry(BPF_CORE_READ(file, f_path.dentry), &examined->name);
    return 0;
}

/* Returns the file's kind, and leaves the rest in `examined_at(occasion)`. */
__noinline u32 examine_file(u32 occasion, u64 file, s32 descriptor, u32 flags) {
    struct examined *examined = examined_at(occasion);
    struct inode *inode = BPF_CORE_READ((struct file *)file, f_inode);
    if (!examined || !inode)
        return FILE_NONE;
    struct file_use *use = &examined->use;
    *use = (struct file_use){.descriptor = descriptor, .flags = flags};
    examined->has_name = false;
    use->kind = kind_of_file(file, (u64)inode);
    use->inode = BPF_CORE_READ(inode, i_ino);
    /* Sockets have one file system, so their numbers are enough. */
    if (use->kind < FILE_SOCKET)
        use->device = BPF_CORE_READ(inode, i_sb, s_dev);

    if (use->kind == FILE_CONNECTED) {
        struct sock *sock = sock_of((void *)file);
        if (BPF_CORE_READ(sock, sk_protocol) == IPPROTO_TCP) {
            use->flags |= follow_conversation((u64)sock, use->inode, occasion);
            if (occasion == AT_WAKE)
                read_tcp_times((void *)sock, use);
        }
    }
    /* A server has many clients, and nobody asks which of them it awaits. */
    bool awaits_client = use->kind >= FILE_LISTENING && !(flags & FILE_AWAITS_ROOM);
    bool is_wanted = occasion == AT_WAKE ? use->kind == FILE_CONNECTED : use->kind != FILE_OTHER;
    if (is_wanted && !awaits_client)
        name_file(occasion, file);
    return use->kind;
}

/* If a kernel lock is that of an inode, this examines the inode, and returns true. */
__noinline u32 examine_locked_inode(u32 occasion, u64 lock) {
    struct examined *examined = examined_at(occasion);
    struct inode *inode = (void *)lock - bpf_core_field_offset(struct inode, i_rwsem);
    if (!examined || BPF_CORE_READ(inode, i_mapping, host) != inode)
        return false;
    examined->use = (struct file_use){
        .inode = BPF_CORE_READ(inode, i_ino),
        .device = BPF_CORE_READ(inode, i_sb, s_dev),
        .kind = FILE_STORED,
    };
    examined->has_name = false;
    u64 alias_offset = bpf_core_field_exists(struct dentry___old, d_u.d_alias)
                           ? bpf_core_field_offset(struct dentry___old, d_u.d_alias)
                           : bpf_core_field_offset(struct dentry, d_alias);
    void *alias = BPF_CORE_READ(inode, i_dentry.first);
    if (alias && begin_name(examined, occasion))
        name_dentry(alias - alias_offset, &examined->name);
    return true;
}

/* A listing cannot read a task's memory, so user space copies each list here, by its address. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, struct watch_list_key);
    __type(value, struct words);
} listed_watch_lists SEC(".maps");

/* Turns the top of a select's set into entries. `count` is one more than its highest descriptor. */
INLINE u32 entries_of_set(union watch_list *list, u32 count, u16 events) {
    u64 bits = list->bits;
    for (u32 index = 0; index < WATCHED_DESCRIPTORS; index++) {
        u32 descriptor = count - 1 - index;
        bool is_in_word = index <= (count - 1) % 64;
        bool is_watched = is_in_word && bits >> descriptor % 64 & 1;
        list->entries[index].descriptor = is_watched ? descriptor : -1;
        list->entries[index].events = events;
    }
    return WATCHED_DESCRIPTORS;
}

/* Leaves the start of a poll's array or a select's set in `examined_at(occasion)`, as entries.
 * Returns their number. */
__noinline u32 read_watch_list(u32 occasion, u64 task, u32 shape, u64 address, u32 count) {
    struct examined *examined = examined_at(occasion);
    if (!examined)
        return 0;
    union watch_list *list = &examined->list;
    if (occasion == AT_LISTING) {
        struct watch_list_key key = {address, BPF_CORE_READ((struct task_struct *)task, pid)};
        const struct words *copy = bpf_map_lookup_elem(&listed_watch_lists, &key);
        if (!copy)
            return 0;
        list->words = *copy;
    } else {
        u64 entries = shape == SHAPE_POLL_ARRAY ? count : 1;
        barrier_var(entries);
        if (entries > WATCHED_DESCRIPTORS)
            entries = WATCHED_DESCRIPTORS;
        if (bpf_probe_read_user(list, entries * sizeof(u64), (void *)address))
            return 0;
    }
    if (shape == SHAPE_POLL_ARRAY)
        return count;
    return entries_of_set(list, count, shape == SHAPE_SELECT_SET ? POLLIN : POLLOUT);
}

/* Picks the entry whose file tells most, and leaves its descriptor and flags in the `file_use`. */
__noinline u32 pick_watched_file(u32 occasion, u64 task, u32 count) {
    struct examined *examined = examined_at(occasion);
    if (!examined)
        return 0;
    u32 best_kind = FILE_NONE, sockets = 0;
    examined->use = (struct file_use){.descriptor = -1};
    for (u32 index = 0; index < WATCHED_DESCRIPTORS && index < count; index++) {
        s32 descriptor = examined->list.entries[index].descriptor;
        struct file *file = (void *)file_of(task, descriptor);
        u32 kind = file ? kind_of_file((u64)file, (u64)BPF_CORE_READ(file, f_inode)) : FILE_NONE;
        sockets += kind >= FILE_SOCKET;
        if (kind > best_kind) {
            best_kind = kind;
            u16 events = examined->list.entries[index].events & (POLLIN | POLLOUT);
            examined->use.descriptor = descriptor;
            examined->use.flags = events == POLLOUT ? FILE_AWAITS_ROOM : 0;
        }
    }
    if (sockets > 1)
        examined->use.flags |= FILE_AMONG_SOCKETS;
    return 0;
}

/* Returns the kind of the file that a call waits on, and leaves the rest in `examined_at`. */
INLINE u32 examine_call(u32 occasion, u64 task, const struct call *call) {
    struct examined *examined = examined_at(occasion);
    if (!examined)
        return FILE_NONE;
    if (call->shape == SHAPE_EPOLL) {
        /* All epoll files have one inode, so the descriptor stands for it. */
        examined->use = (struct file_use){.descriptor = call->value, .kind = FILE_EPOLL};
        examined->has_name = false;
        return FILE_EPOLL;
    }
    s32 descriptor = call->value;
    u32 flags = call->shape == SHAPE_WRITE ? FILE_AWAITS_ROOM : 0;
    if (call->shape >= SHAPE_POLL_ARRAY) {
        u32 count = read_watch_list(occasion, task, call->shape, call->address, call->value);
        pick_watched_file(occasion, task, count);
        descriptor = examined->use.descriptor;
        flags = examined->use.flags;
    }
    return examine_file(occasion, file_of(task, descriptor), descriptor, flags);
}

/* Writes the name that `examined_at(occasion)` has. Without room, the file stays nameless. */
__noinline u32 emit_file_name(u32 occasion, s32 tid, u64 now) {
    struct examined *examined = examined_at(occasion);
    struct moment moment = {now};
    if (!examined || !locate(&moment))
        return 0;
    struct cpu_state *state = moment.state;
    u64 head = state->head;
    struct event *cell = cell_at(&moment, head);
    if (!cell || head + FILE_NAME_CELLS + 2 - ONCE(state->tail) > state->ring_cells)
        return 0;
    *cell = (struct event){.time = now, .tid = tid, .kind = EVENT_FILE_NAME};
    const struct words *name = (void *)&examined->name;
#pragma unroll
    for (u32 index = 1; index < FILE_NAME_CELLS; index++) {
        struct words *more = cell_at(&moment, head + index);
        if (more)
            *more = name[index - 1];
    }
    barrier();
    state->head = head + FILE_NAME_CELLS;
    return 0;
}
