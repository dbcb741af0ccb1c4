/* Starts and joins the threads of a scenario. */
#include "planted.h"

#include <errno.h>
#include <sys/resource.h>

Thread threads[32];
int thread_count;

void die(int code, const char *what) {
    perror(what);
    exit(code);
}

FRAME static void *thread_entry(void *arg) {
    Thread *t = arg;
    pthread_setname_np(pthread_self(), t->name);
    if (t->cpu >= 0) {
        cpu_set_t set;
        CPU_ZERO(&set);
        CPU_SET(t->cpu, &set);
        if (sched_setaffinity(0, sizeof set, &set))
            die(EXIT_UNAVAILABLE, "sched_setaffinity");
    }
    if (t->nice && setpriority(PRIO_PROCESS, gettid(), t->nice))
        die(EXIT_UNAVAILABLE, "setpriority");
    t->tid = gettid();
    t->body(t);
    read_kernel_truth(t);
    return NULL;
}

Thread *spawn_on(const char *name, const char *role, void (*body)(Thread *), int cpu, int nice) {
    Thread *t = &threads[thread_count++];
    t->name = name;
    t->role = role;
    t->body = body;
    t->cpu = cpu;
    t->nice = nice;
    t->born = now();
    if ((errno = pthread_create(&t->handle, NULL, thread_entry, t)))
        die(1, "pthread_create");
    return t;
}

Thread *spawn(const char *name, const char *role, void (*body)(Thread *)) {
    return spawn_on(name, role, body, -1, 0);
}

void ready(void) {
    fprintf(stderr, "ready %d\n", getpid());
}

FRAME void main_waits_for_deadline(void) {
    ready();
    if (!stop)
        nap(seconds * 1e9);
    stop = 1;
}

FRAME void join_all(void) {
    for (int i = 0; i < thread_count; i++)
        if (threads[i].stuck)
            read_kernel_truth(&threads[i]);
        else
            pthread_join(threads[i].handle, NULL);
}
