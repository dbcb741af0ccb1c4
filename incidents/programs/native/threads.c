// The threads of a service, and the timing of their requests.
#include "native.h"
#include <sys/prctl.h>

struct job {
    char thread_name[16];
    void (*step)(void);
    long pause_us;
    enum timing timing;
};

static void count_request(long began) {
    long took = now() - began;
    board->requests++;
    board->total_ns += took;
    if (took > 5000000)
        board->slow_ns += took;
    long worst = board->worst_ns;
    while (took > worst && !atomic_compare_exchange_weak(&board->worst_ns, &worst, took)) {
    }
}

static FRAME void *thread_loop(void *argument) {
    struct job *job = argument;
    prctl(PR_SET_NAME, job->thread_name);
    for (;;) {
        long began = now();
        job->step();
        if (job->timing == TIMED_AS_REQUEST)
            count_request(began);
        if (job->pause_us)
            usleep(job->pause_us);
    }
    return NULL;
}

void start_threads(const char *name, int count, void (*step)(void), long pause_us,
                   enum timing timing) {
    for (int i = 0; i < count; i++) {
        struct job *job = malloc(sizeof *job);
        *job = (struct job){.step = step, .pause_us = pause_us, .timing = timing};
        snprintf(job->thread_name, sizeof job->thread_name, count > 1 ? "%s-%d" : "%s", name, i);
        pthread_t thread;
        if (pthread_create(&thread, NULL, thread_loop, job))
            die("pthread_create");
    }
}

void start_workers(int count, void (*request)(void), long pause_us) {
    start_threads("worker", count, request, pause_us, TIMED_AS_REQUEST);
}

void start_background(const char *name, void (*step)(void), long pause_us) {
    start_threads(name, 1, step, pause_us, UNTIMED);
}

FRAME void handle_request(void) {
    burn_us(200);
}
