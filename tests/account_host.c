/* bpf/account.h on the host, for src/live/totals/twin.rs to hold equal to the Rust accounting.
 *
 *   account_host START MIN_WAIT MAX_WAIT READY_AT_WAKING
 *
 * Reads lines of `KIND TIME TID DETAIL NEXT CPU`. Writes the words of each slice, and then every
 * slot. Tids index the slots, and 0 is the idle task.
 */
#include <stdio.h>
#include <stdlib.h>

#include "../bpf/account.h"

#define TIDS 16
#define CPUS 4

static struct slot slots[TIDS];
static struct slot *on_cpus[CPUS];
static struct rules rules;

static void switch_out(struct slot *slot, u64 now, u8 state, const struct slot *expected) {
    enum on_cpu on_cpu = expected == slot ? ON_CPU_AS_EXPECTED
                         : expected       ? ON_CPU_SOMEONE_ELSE
                                          : ON_CPU_FIRST_SWITCH;
    u64 since = slot->clock.since;
    bool wait_damaged = slot->clock.damaged_wait;
    struct interval run = clock_switch_out(&slot->clock, now, state, on_cpu, &rules);
    add_run(&slot->totals, &run, now, state);

    bool known = run_of(&run, now) != UNKNOWN_TIME;
    struct words slice = {{
        known ? wait_of(&slot->last_wait, since) : UNKNOWN_TIME,
        known ? delay_of(&slot->last_wait, since) : UNKNOWN_TIME,
        run_of(&run, now),
        run.damaged || wait_damaged,
    }};
    fwrite(&slice, sizeof slice, 1, stdout);
}

static void switch_in(struct slot *slot, u64 now) {
    slot->last_wait = clock_switch_in(&slot->clock, now, &rules);
    add_wait(&slot->totals, &slot->last_wait, now, &rules);
}

int main(int argc, char **argv) {
    if (argc != 5)
        return 2;
    rules.start = strtoull(argv[1], NULL, 10);
    rules.min_wait = strtoull(argv[2], NULL, 10);
    rules.max_wait = strtoull(argv[3], NULL, 10);
    rules.ready_at_waking = atoi(argv[4]);

    char kind;
    u64 now;
    u32 tid, detail, next, cpu;
    while (scanf(" %c %llu %u %u %u %u", &kind, &now, &tid, &detail, &next, &cpu) == 6) {
        struct clock *clock = &slots[tid].clock;
        if (kind == 'l') {
            clock_list(clock, detail);
        } else if (kind == 'n') {
            clock_create(clock, now);
        } else if (kind == 'w') {
            clock_wake(clock, now, detail);
        } else if (kind == 'b') {
            struct words bucket = {{bucket_of(now)}};
            fwrite(&bucket, sizeof bucket, 1, stdout);
        } else {
            if (tid)
                switch_out(&slots[tid], now, detail, on_cpus[cpu]);
            if (next)
                switch_in(&slots[next], now);
            on_cpus[cpu] = &slots[next];
        }
    }
    fwrite(slots, sizeof slots, 1, stdout);
}
