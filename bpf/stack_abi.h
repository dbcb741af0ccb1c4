/* The records of the sample ring. A sample comes first, and says how many parts follow it.
 * Records of other CPUs, and of an interrupt on this one, may lie between them. Where a queue
 * stands in for the ring (sample_ring.h), a sample comes after its parts. */
#pragma once

#include "types.h"

#define KERNEL_FRAMES 96
#define SAVED_REGISTERS 34
#define PIECE_BYTES 1024
#define CHAIN_LINKS 64

enum record_kind {
    RECORD_SAMPLE,
    RECORD_STACK_PIECE,
    RECORD_FRAME_CHAIN,
    RECORD_OBJECTS,
    RECORD_COLLECTION, /* has a queue of its own */
};

enum sample_kind { SAMPLE_WAIT, SAMPLE_OPEN_WAIT, SAMPLE_CPU, SAMPLE_KINDS };

enum user_stack {
    USER_STACK_PRESENT,
    USER_STACK_ABSENT,  /* a kernel thread, or a task that is exiting */
    USER_STACK_IN_EXEC, /* the registers may belong to a program that is gone */
    USER_STACK_NO_ROOM, /* the ring was full */
};

struct record_head {
    u32 cpu;
    u8 kind;
    u8 sample_kind;
    u16 count; /* a sample's parts, a piece's bytes or a chain's links; 1 as a collection starts */
};

struct sample {
    struct record_head head;
    u64 time;
    u64 blocked;
    u64 queued;
    u64 weight;
    u64 switches; /* of the thread, so far */
    u64 first_sp; /* of the process */
    u64 thread_pointer;
    u64 runtime_thread; /* its state in its language runtime, if that was looked for and found */
    s32 tid;
    s32 pid;
    u8 blocked_as;
    u8 queued_as;
    u8 user_stack;
    u8 pad;
    u32 kernel_frames;
    u64 registers[SAVED_REGISTERS]; /* the user's, as in pt_regs */
    u64 kernel[KERNEL_FRAMES];
};

struct stack_piece {
    struct record_head head;
    u64 address;
    u8 bytes[PIECE_BYTES];
};

/* What frame pointers lead to: each link is the next one's address, and a return address. */
struct frame_chain {
    struct record_head head;
    u64 address;
    u64 links[CHAIN_LINKS][2];
};

/* Followed by `room` bytes, of which `size` are filled. */
struct object_copy {
    u64 address;
    u32 size;
    u32 room;
};

/* The objects that name one frame of a language runtime. */
struct runtime_frame {
    struct record_head head;
    struct object_copy frame;
    u8 frame_bytes[96];
    struct object_copy code;
    u8 code_bytes[144];
    struct object_copy name;
    u8 name_bytes[208];
    struct object_copy file;
    u8 file_bytes[368];
};

#define UNKNOWN_GENERATION (-1)

struct collection {
    struct record_head head;
    u64 time;
    s32 tid;
    s32 pid;
    s32 generation;
    u32 padding;
};

struct process_address {
    u64 address;
    s64 pid;
};

struct probe_argument {
    s32 offset;
    u16 register_index; /* in pt_regs */
    u16 in_memory;      /* at `offset` from the register's value */
};
