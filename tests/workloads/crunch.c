/* Computes in equal pieces of about 20 us, 20 calls deep and on the last CPU that it may use.
 * Prints its rate as a share of the median piece's, which no interrupt has hit: that cancels the
 * drift of the CPU's speed. It prints "held", and begins when stdin gives a byte or ends. */
#include "planted/planted.h"

enum { PIECES = 25000, STEPS = 20000, DEPTH = 20 };
static int64_t times[PIECES];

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

    int64_t start = now(), last = start;
    for (int piece = 0; piece < PIECES; piece++) {
        crunch(DEPTH);
        times[piece] = now() - last;
        last += times[piece];
    }
    qsort(times, PIECES, sizeof *times, compare);
    printf("%.6f\n", (double)PIECES * times[PIECES / 2] / (last - start));
    return 0;
}
