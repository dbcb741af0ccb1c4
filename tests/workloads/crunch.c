/* Does the same work in 15 bursts, 20 calls deep and on the last CPU that it may use, and prints
 * the median rate in steps a nanosecond. It prints "held", and begins when stdin gives a byte. */
#include "planted/planted.h"

enum { BURSTS = 15, STEPS = 30000000, DEPTH = 20 };

FRAME static void crunch(int depth) {
    volatile char locals[200];
    locals[0] = 0;
    if (depth)
        crunch(depth - 1);
    else
        SPIN(STEPS);
    (void)locals[0];
}

static int compare(const void *a, const void *b) {
    int64_t difference = *(const int64_t *)a - *(const int64_t *)b;
    return (difference > 0) - (difference < 0);
}

int main(void) {
    cpu_set_t cpus;
    sched_getaffinity(0, sizeof cpus, &cpus);
    for (int cpu = 0; CPU_COUNT(&cpus) > 1; cpu++)
        CPU_CLR(cpu, &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
    fputs("held\n", stderr);
    getchar();
    fputs("ready\n", stderr);

    int64_t times[BURSTS];
    for (int burst = 0; burst < BURSTS; burst++) {
        int64_t start = now();
        crunch(DEPTH);
        times[burst] = now() - start;
    }
    qsort(times, BURSTS, sizeof *times, compare);
    printf("%.6f\n", (double)STEPS / times[BURSTS / 2]);
    return 0;
}
