/* Keeps twenty threads busy for each CPU, for 60 s at most. Prints "ready" on stderr. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#define THREADS_A_CPU 20

static pthread_barrier_t all_started;

static void *spin(void *unused) {
    pthread_barrier_wait(&all_started);
    for (;;)
        __asm__ volatile("");
    return unused;
}

int main(void) {
    alarm(60);
    long threads = THREADS_A_CPU * sysconf(_SC_NPROCESSORS_ONLN);
    pthread_barrier_init(&all_started, NULL, threads + 1);
    for (long started = 0; started < threads; started++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, spin, NULL))
            return 1;
    }
    pthread_barrier_wait(&all_started);
    fputs("ready\n", stderr);
    pause();
}
