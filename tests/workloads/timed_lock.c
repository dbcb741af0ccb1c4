/* timed_lock ROUNDS: in each round a holder keeps a mutex for 300 ms, while a waiter tries for it
 * with timeouts of 20 ms. It begins at a line of input, and prints the number of timeouts. */
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define FRAME static __attribute__((noipa))
#define NO_TAIL_CALL() __asm__ volatile("")
#define NANOSECONDS_A_SECOND 1000000000

pthread_mutex_t g_timed_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t is_held;
static sem_t was_taken;
static int timeouts;

static struct timespec in_20_ms(void) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    time.tv_nsec += 20000000;
    time.tv_sec += time.tv_nsec / NANOSECONDS_A_SECOND;
    time.tv_nsec %= NANOSECONDS_A_SECOND;
    return time;
}

FRAME void take_with_timeouts(void) {
    for (;;) {
        struct timespec until = in_20_ms();
        if (!pthread_mutex_timedlock(&g_timed_lock, &until))
            return;
        timeouts++;
    }
}

FRAME void hold_too_long(void) {
    usleep(300000);
    NO_TAIL_CALL();
}

static void *waiter(void *unused) {
    prctl(PR_SET_NAME, "waiter");
    while (!sem_wait(&is_held)) {
        take_with_timeouts();
        pthread_mutex_unlock(&g_timed_lock);
        sem_post(&was_taken);
    }
    return unused;
}

int main(int argc, char **argv) {
    if (argc != 2)
        return 2;
    alarm(300);
    sem_init(&is_held, 0, 0);
    sem_init(&was_taken, 0, 0);
    prctl(PR_SET_NAME, "holder");
    pthread_t thread;
    pthread_create(&thread, 0, waiter, 0);
    fputs("ready\n", stderr);
    getchar();

    for (int round = 0; round < atoi(argv[1]); round++) {
        pthread_mutex_lock(&g_timed_lock);
        sem_post(&is_held);
        hold_too_long();
        pthread_mutex_unlock(&g_timed_lock);
        sem_wait(&was_taken);
    }
    printf("%d\n", timeouts);
}
