/* Runs bpf/sampling.h on the host: budget_host THRIFT.
 * Eight threads wait for 300 us in every 400. For each of 40 seconds it prints the number of
 * samples, and the nanoseconds that they stand for. */
#include <stdio.h>
#include <stdlib.h>

#include "../bpf/sampling.h"

enum { THREADS = 8, WAIT_NS = 300000, PERIOD_NS = 400000, SECONDS = 40 };

int main(int count, char **arguments) {
    if (count != 2)
        return 2;
    struct budget budget = {.thrift = atoi(arguments[1])};
    u64 now = 86400000 * MILLISECONDS;
    for (int second = 0; second < SECONDS; second++) {
        u64 samples = 0, weights = 0;
        for (u64 end = now + 1000 * MILLISECONDS; now < end;) {
            for (u32 tid = 1; tid <= THREADS; tid++, now += PERIOD_NS / THREADS) {
                u64 weight = weight_of(&budget, tid, now - WAIT_NS, now);
                if (weight) {
                    charge(&budget, now, 0);
                    samples++;
                    weights += weight;
                }
            }
        }
        printf("%llu %llu\n", samples, weights);
    }
    return 0;
}
