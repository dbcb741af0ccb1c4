/* The sample ring, and the pieces of user memory that follow a sample in it. */
#pragma once

#include "kernel.h"
#include "stack_abi.h"

#define SMALLEST_PAGE 4096

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, SMALLEST_PAGE);
} samples SEC(".maps");

u64 lost_samples;

/* Reserves a part of the sample, which the caller fills and hands to `submit_part`. */
INLINE void *reserve_part(const struct sample *sample, enum record_kind kind, u64 size) {
    struct record_head *head = bpf_ringbuf_reserve(&samples, size, 0);
    if (head)
        *head = (struct record_head){sample->head.cpu, kind, sample->head.sample_kind};
    return head;
}

INLINE void submit_part(struct sample *sample, void *part) {
    bpf_ringbuf_submit(part, BPF_RB_NO_WAKEUP);
    sample->head.count++;
}

/* Returns the address at which to go on. A read that meets an absent page fails whole. */
INLINE u64 copy_piece(struct sample *sample, u64 address, u64 end) {
    struct stack_piece *piece = reserve_part(sample, RECORD_STACK_PIECE, sizeof *piece);
    if (!piece)
        return end;
    u64 page_end = (address | (SMALLEST_PAGE - 1)) + 1;
    u64 size = earlier(page_end, end) - address;
    barrier_var(size);
    if (size > PIECE_BYTES)
        size = PIECE_BYTES;
    if (bpf_probe_read_user(piece->bytes, size, (void *)address)) {
        bpf_ringbuf_discard(piece, BPF_RB_NO_WAKEUP);
        return page_end;
    }
    piece->address = address;
    piece->head.count = size;
    submit_part(sample, piece);
    return address + size;
}
