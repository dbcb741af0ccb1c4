/* At a line of input, two threads on one CPU take the spinlock of their process's signals again and
 * again. One never pauses. The other wakes from short sleeps at a higher priority, and so finds the
 * lock held where PREEMPT_RT lets a holder be preempted. Then both hold still. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#define SLEEPS 300

static atomic_bool is_done;
static sem_t start;

static void take_spinlock(void) {
    sigset_t pending;
    sigpending(&pending);
}

static void *hog(void *unused) {
    sem_wait(&start);
    while (!is_done)
        take_spinlock();
    fputs("done\n", stderr);
    pause();
    return unused;
}

int main(void) {
    alarm(120);
    cpu_set_t here = {0};
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here);
    sem_init(&start, 0, 0);
    pthread_t thread;
    pthread_create(&thread, 0, hog, 0);
    if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1})) {
        perror("cannot raise the priority");
        return 1;
    }
    fputs("ready\n", stderr);
    getchar();

    sem_post(&start);
    for (int i = 0; i < SLEEPS; i++) {
        usleep(1000);
        take_spinlock();
    }
    is_done = 1;
    pause();
}
