/* The kernel's files and sockets, declared as the types of kernel.h are. */
#pragma once

#include "kernel_lock_types.h"

#define S_IFMT 0170000
#define S_IFSOCK 0140000
#define S_IFREG 0100000
#define S_IFBLK 0060000
#define S_IFDIR 0040000
#define S_IFIFO 0010000

#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10
#define IPPROTO_TCP 6
#define TCP_ESTABLISHED 1
#define TCP_LISTEN 10
#define TCP_NAGLE_OFF 1
#define ICSK_ACK_SCHED 1

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct hlist_node {
    struct hlist_node *next;
};

struct dentry {
    struct dentry *d_parent;
    struct {
        const char *name;
    } d_name;
    struct hlist_node d_alias;
};

struct dentry___old {
    union {
        struct hlist_node d_alias;
    } d_u;
};

struct super_block {
    u32 s_dev;
};

struct address_space {
    struct inode *host;
};

struct inode {
    u16 i_mode;
    struct super_block *i_sb;
    struct address_space *i_mapping;
    u64 i_ino;
    struct rw_semaphore i_rwsem;
    struct {
        struct hlist_node *first;
    } i_dentry;
};

struct file {
    struct {
        struct dentry *dentry;
    } f_path;
    struct inode *f_inode;
    void *private_data;
};

struct fdtable {
    unsigned int max_fds;
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

struct eventpoll {
    struct list_head rdllist;
};

struct epitem {
    struct list_head rdllink;
    struct {
        struct file *file;
    } ffd;
};

struct socket {
    struct file *file;
    struct sock *sk;
};

struct in6_addr {
    u32 words[4];
};

struct sock_common {
    __be32 skc_daddr;
    __be16 skc_dport;
    u16 skc_num;
    u16 skc_family;
    u8 skc_state;
    struct in6_addr skc_v6_daddr;
};

struct sock {
    struct sock_common __sk_common;
    u16 sk_protocol;
    u32 sk_max_ack_backlog;
    struct socket *sk_socket;
};

struct unix_address {
    struct {
        struct {
            int counter;
        } refs;
    } refcnt;
    int len;
};

struct unix_sock {
    struct unix_address *addr;
    struct sock *peer;
};

struct inet_connection_sock {
    struct {
        u8 pending;
        u8 pingpong;
        u32 lrcvtime;
    } icsk_ack;
};

struct tcp_sock {
    struct inet_connection_sock inet_conn;
    u32 data_segs_in;
    u32 data_segs_out;
    u32 rcv_nxt;
    u32 snd_nxt;
    u32 snd_una;
    u32 write_seq;
    u32 lsndtime;
    u32 mss_cache;
    u32 srtt_us; /* times 8 */
    u32 total_retrans;
    u8 nonagle : 4;
    struct {
        struct {
            u32 v;
        } s[1];
    } rtt_min;
};

#pragma clang attribute pop
