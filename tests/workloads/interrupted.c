/* A reader polls for the samples of a spinning thread, for 120 s at most. The kernel wakes it from
 * an interrupt that the spinner's CPU sends to itself, which is neither a timer nor a device. */
#include <linux/perf_event.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct pollfd samples = {.events = POLLIN};

static void *reader(void *unused) {
    prctl(PR_SET_NAME, "sample-reader");
    fputs("ready\n", stderr);
    for (;;)
        poll(&samples, 1, -1);
    return unused;
}

int main(void) {
    alarm(120);
    prctl(PR_SET_NAME, "spinner");
    struct perf_event_attr clock = {
        .size = sizeof clock,
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = 10000000,
        .wakeup_events = 1,
    };
    samples.fd = syscall(SYS_perf_event_open, &clock, 0, -1, -1, 0);
    /* A buffer that is mapped for reading only is overwritten, and never fills. */
    if (mmap(0, 2 * getpagesize(), PROT_READ, MAP_SHARED, samples.fd, 0) == MAP_FAILED) {
        perror("cannot sample");
        return 1;
    }
    pthread_t thread;
    pthread_create(&thread, 0, reader, 0);
    for (;;)
        __asm__ volatile("");
}
