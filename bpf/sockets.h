/* What a socket tells of a wait: which end of a conversation it is, and whose turn it is. */
#pragma once

#include "abi.h"
#include "file_types.h"

#define CONVERSATION_BITS 12

/* A TCP socket as it was when a thread last blocked on it, or was woken by it. */
struct conversation {
    u32 inode;
    u32 sent;
    u32 received;
    u32 retransmissions;
    u32 awaits_answer;
};

/* By hash of the inode. A collision only makes a socket look new. */
struct conversation conversations[1 << CONVERSATION_BITS];

INLINE struct sock *sock_of(struct file *file) {
    struct socket *socket = BPF_CORE_READ(file, private_data);
    return BPF_CORE_READ(socket, sk);
}

/* An accepted socket shares the address of its listener. A client seldom has one. */
INLINE u8 kind_of_unix_socket(struct unix_sock *own) {
    if (!bpf_core_type_exists(struct unix_sock))
        return FILE_SOCKET;
    struct unix_address *address = BPF_CORE_READ(own, addr);
    if (address && BPF_CORE_READ(address, refcnt.refs.counter) > 1)
        return FILE_ACCEPTED;
    struct unix_sock *peer = (void *)BPF_CORE_READ(own, peer);
    if (BPF_CORE_READ(peer, addr))
        return FILE_CONNECTED;
    return address && peer ? FILE_ACCEPTED : FILE_SOCKET;
}

INLINE u8 kind_of_socket(struct sock *sock) {
    if (BPF_CORE_READ(sock, __sk_common.skc_state) == TCP_LISTEN)
        return FILE_LISTENING;
    u16 family = BPF_CORE_READ(sock, __sk_common.skc_family);
    if (family == AF_UNIX)
        return kind_of_unix_socket((void *)sock);
    if (family != AF_INET && family != AF_INET6)
        return FILE_SOCKET;
    /* It has inherited that limit from its listener. */
    if (BPF_CORE_READ(sock, sk_max_ack_backlog))
        return FILE_ACCEPTED;
    return BPF_CORE_READ(sock, __sk_common.skc_dport) ? FILE_CONNECTED : FILE_SOCKET;
}

/* For a socket that is seen for the first time. Its times are in ticks, which leaves ties. */
INLINE bool seems_to_have_spoken_last(struct tcp_sock *tcp) {
    if (!BPF_CORE_READ(tcp, data_segs_in))
        return BPF_CORE_READ(tcp, data_segs_out);
    s32 lead = BPF_CORE_READ(tcp, lsndtime) - BPF_CORE_READ(tcp, inet_conn.icsk_ack.lrcvtime);
    if (lead)
        return lead > 0;
    /* The kernel sets `pingpong` when data goes out soon after some has come in. */
    return BPF_CORE_READ(tcp, snd_una) != BPF_CORE_READ(tcp, snd_nxt) ||
           BPF_CORE_READ(tcp, inet_conn.icsk_ack.pingpong);
}

/* Nagle's algorithm keeps a small piece back until what went before is acknowledged. */
INLINE bool holds_data_back(struct tcp_sock *tcp, u32 written) {
    u32 transmitted = BPF_CORE_READ(tcp, snd_nxt);
    return written != transmitted && written - transmitted < BPF_CORE_READ(tcp, mss_cache) &&
           BPF_CORE_READ(tcp, snd_una) != transmitted &&
           !(BPF_CORE_READ_BITFIELD_PROBED(tcp, nonagle) & TCP_NAGLE_OFF);
}

/* Returns the `file_flag`s of a connected TCP socket. */
__noinline u32 follow_conversation(u64 socket, u32 inode, u32 occasion) {
    struct tcp_sock *tcp = (void *)socket;
    struct conversation *last = &conversations[inode * GOLDEN_RATIO >> (64 - CONVERSATION_BITS)];
    struct conversation now = {
        .inode = inode,
        .sent = BPF_CORE_READ(tcp, write_seq),
        .received = BPF_CORE_READ(tcp, rcv_nxt),
        .retransmissions = BPF_CORE_READ(tcp, total_retrans),
    };
    u32 flags = FILE_IS_TCP;
    if (last->inode == inode) {
        /* At a wake, what has been received since is the answer itself. */
        bool is_unanswered = occasion == AT_WAKE || now.received == last->received;
        now.awaits_answer = now.sent != last->sent || (last->awaits_answer && is_unanswered);
        if (now.retransmissions != last->retransmissions)
            flags |= FILE_HAS_RETRANSMITTED;
    } else if (occasion == AT_WAKE) {
        now.awaits_answer =
            BPF_CORE_READ(tcp, data_segs_in) == 1 && BPF_CORE_READ(tcp, data_segs_out);
        if (now.awaits_answer && now.retransmissions)
            flags |= FILE_HAS_RETRANSMITTED;
    } else {
        now.awaits_answer = seems_to_have_spoken_last(tcp);
    }

    if (now.awaits_answer)
        flags |= FILE_AWAITS_ANSWER;
    if (occasion == AT_WAKE)
        now.awaits_answer = false;
    else if (holds_data_back(tcp, now.sent))
        flags |= FILE_HOLDS_DATA_BACK;
    else if (BPF_CORE_READ(tcp, inet_conn.icsk_ack.pending) & ICSK_ACK_SCHED)
        flags |= FILE_OWES_ACKNOWLEDGEMENT;
    *last = now;
    return flags;
}

INLINE void read_tcp_times(struct tcp_sock *tcp, struct file_use *use) {
    use->ticks_since_sent = (u32)bpf_jiffies64() - BPF_CORE_READ(tcp, lsndtime);
    use->round_trip_us = BPF_CORE_READ(tcp, srtt_us) / 8;
    use->least_round_trip_us = BPF_CORE_READ(tcp, rtt_min.s[0].v);
}

INLINE void name_unix_peer(struct unix_sock *own, struct file_name *name) {
    if (!bpf_core_type_exists(struct unix_sock))
        return;
    struct sock *peer = BPF_CORE_READ(own, peer);
    name->peer_inode = BPF_CORE_READ(peer, sk_socket, file, f_inode, i_ino);
    struct unix_address *address =
        BPF_CORE_READ((struct unix_sock *)peer, addr) ?: BPF_CORE_READ(own, addr);
    /* A sockaddr_un follows the address's fields: the family, and then the path. */
    u64 length = (u32)BPF_CORE_READ(address, len) - sizeof(u16);
    void *path = (void *)address + bpf_core_type_size(struct unix_address) + sizeof(u16);
    barrier_var(length);
    if (length <= sizeof name->text)
        bpf_probe_read_kernel(name->text, length, path);
}

INLINE void name_peer(struct sock *sock, struct file_name *name) {
    struct sock_common *common = (void *)sock;
    name->family = BPF_CORE_READ(common, skc_family);
    if (name->family == AF_UNIX)
        return name_unix_peer((void *)sock, name);
    name->port = __builtin_bswap16(BPF_CORE_READ(common, skc_dport));
    name->own_port = BPF_CORE_READ(common, skc_num);
    if (name->family == AF_INET)
        bpf_core_read(name->text, sizeof(__be32), &common->skc_daddr);
    else if (bpf_core_field_exists(common->skc_v6_daddr))
        bpf_core_read(name->text, sizeof(struct in6_addr), &common->skc_v6_daddr);
}
