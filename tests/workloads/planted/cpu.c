/* The scenario about sharing a CPU. */
#include "planted.h"

FRAME void hog_spin(Thread *t) {
    while (!stop)
        SPIN(10000);
}

/* noisy: a 1 ms periodic thread shares one CPU with hogs */
FRAME static void periodic_tick(Thread *t) {
    for (int64_t next = now(); !stop;) {
        next += MS;
        if (next < now())
            next = now() + MS; /* drop missed ticks */
        struct timespec at = to_timespec(next);
        TIMED(&t->sleep, clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &at, NULL));
        record(&t->wait, now() - next); /* lateness: timer slack + run-queue delay */
        burn_cpu(MS / 5);
    }
}

void noisy(void) {
    spawn_on("pl-periodic", "victim", periodic_tick, pin_cpu, 0);
    spawn_on("pl-hog-big", "culprit", hog_spin, pin_cpu, -5);
    spawn_on("pl-hog-a", "culprit", hog_spin, pin_cpu, 0);
    spawn_on("pl-hog-b", "culprit", hog_spin, pin_cpu, 0);
    main_waits_for_deadline();
    join_all();
    note("\"cause\":\"cpu_contention\",\"cpu\":%d,\"culprit\":\"pl-hog-big\"", pin_cpu);
}
