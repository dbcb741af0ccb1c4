/* The pieces of user memory that go with a sample. */
#pragma once

#include "sample_ring.h"

#define SMALLEST_PAGE 4096
/* Each step copies a piece, or skips a page that was never touched. */
#define MAX_COPY_STEPS 160
/* Returned in place of an address if there was no room for a part. */
#define NOT_COPIED (~0ULL)

/* The functions that are not static are verified once, rather than at each step of a loop and on
 * each path to it. On 5.10 they can take only numbers. */

/* Returns how far it got: negative if it only skipped, as a read of an absent page fails whole. */
__noinline s64 copy_piece(u32 cpu, u32 sample_kind, u64 address, u64 end) {
    struct stack_piece *piece = reserve_part(sample_kind, sizeof *piece);
    if (!piece)
        return 0;
    u64 page_end = (address | (SMALLEST_PAGE - 1)) + 1;
    u64 size = earlier(page_end, end) - address;
    barrier_var(size);
    if (size > PIECE_BYTES)
        size = PIECE_BYTES;
    if (bpf_probe_read_user(piece->bytes, size, (void *)address)) {
        discard_record(piece);
        return address - page_end;
    }
    piece->head = (struct record_head){cpu, RECORD_STACK_PIECE, sample_kind, size};
    piece->address = address;
    return submit_record(piece) ? size : 0;
}

/* Returns the number of parts, inverted if the steps ran out first. */
__noinline s32 copy_pieces(u32 cpu, u32 sample_kind, u64 address, u64 end) {
    s32 parts = 0;
    for (u32 step = 0; step < MAX_COPY_STEPS && address < end; step++) {
        s64 got = copy_piece(cpu, sample_kind, address, end);
        if (!got)
            return parts;
        /* Without a branch, which the verifier would follow both ways at each step. */
        s64 skipped = got >> 63;
        parts += 1 + skipped;
        address += (got ^ skipped) - skipped;
    }
    return address < end ? ~parts : parts;
}

/* Returns 0 if the current task has no such memory. */
INLINE u64 user_word(u64 address) {
    u64 word;
    bpf_probe_read_user(&word, sizeof word, (void *)address);
    return word;
}

/* Adds user memory to the sample. Returns false if there was too much of it. */
INLINE bool copy_range(struct sample *sample, u64 address, u64 end) {
    s32 parts = copy_pieces(sample->head.cpu, sample->head.sample_kind, address, end);
    sample->head.count += parts < 0 ? ~parts : parts;
    return parts >= 0;
}
