/* spikes SECONDS: a healthy service, which has one spike for each line "KIND MILLISECONDS" of its
 * input. Three workers and an event loop serve clients, and the workers ask a database.
 *
 * The kinds are lock, peer, sleep, compute, stall and deadlock. "churn" starts a child that runs
 * one short program after another, with a pause of that length between them. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#define WORKERS 3
#define LOOP_CLIENTS 2

/* The milliseconds that the next request is to spend in each way. */
static atomic_int next_peer, next_sleep, next_compute, next_stall, next_deadlock;
pthread_mutex_t g_ledger_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t g_audit_lock = PTHREAD_MUTEX_INITIALIZER;

static long now_us(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

static inline __attribute__((always_inline)) void burn_us(long length) {
    for (long end = now_us() + length; now_us() < end;)
        for (volatile int i = 0; i < 500; i++) {
        }
}

/* Returns 0 in a child that has this name, and that ends with its parent. */
static int fork_as(const char *name) {
    int pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_NAME, name);
    }
    return pid;
}

/* Makes a connection on loopback. The first end has connected, and the second was accepted. */
static void connect_pair(int ends[2]) {
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    ends[0] = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (void *)&address, size) || listen(listener, 1) ||
        getsockname(listener, (void *)&address, &size) || connect(ends[0], (void *)&address, size))
        exit(1);
    ends[1] = accept(listener, NULL, NULL);
}

/* Returns the service's end of a connection to a new client. */
static int start_client(int pause_us) {
    int ends[2];
    char byte = 0;
    connect_pair(ends);
    if (fork_as("client") != 0)
        return ends[1];
    while (write(ends[0], &byte, 1) == 1 && read(ends[0], &byte, 1) == 1)
        usleep(pause_us);
    _exit(0);
}

/* Returns the service's end of a connection to a new session, which takes as long as it is told. */
static int start_database(void) {
    int ends[2], millis;
    connect_pair(ends);
    if (fork_as("database") != 0)
        return ends[0];
    while (read(ends[1], &millis, sizeof millis) > 0) {
        burn_us(50 + 1000L * millis);
        if (write(ends[1], &millis, 1) != 1)
            break;
    }
    _exit(0);
}

FRAME void load_orders(int database) {
    int millis = atomic_exchange(&next_peer, 0);
    if (write(database, &millis, sizeof millis) < 0 || read(database, &millis, 1) <= 0)
        exit(1);
}

FRAME void retry_later(int millis) {
    usleep(1000 * millis);
}

FRAME void rebuild_index(int millis) {
    burn_us(1000L * millis);
}

FRAME void read_balance(void) {
    pthread_mutex_lock(&g_ledger_lock);
    if (next_deadlock) {
        pthread_mutex_lock(&g_audit_lock);
        pthread_mutex_unlock(&g_audit_lock);
    }
    pthread_mutex_unlock(&g_ledger_lock);
}

FRAME void handle_request(int database) {
    int millis;
    read_balance();
    load_orders(database);
    burn_us(100);
    if ((millis = atomic_exchange(&next_sleep, 0)))
        retry_later(millis);
    if ((millis = atomic_exchange(&next_compute, 0)))
        rebuild_index(millis);
}

struct connections {
    int client, database;
};

static void *worker(void *argument) {
    const struct connections *own = argument;
    prctl(PR_SET_NAME, "worker");
    for (char byte; read(own->client, &byte, 1) == 1;) {
        handle_request(own->database);
        if (write(own->client, &byte, 1) != 1)
            break;
    }
    return NULL;
}

FRAME void resolve_name(int millis) {
    usleep(1000 * millis);
}

static void *event_loop(void *instance) {
    prctl(PR_SET_NAME, "spikes-loop");
    for (;;) {
        struct epoll_event event;
        char byte;
        if (epoll_wait(*(int *)instance, &event, 1, -1) != 1)
            continue;
        int millis = atomic_exchange(&next_stall, 0);
        if (millis)
            resolve_name(millis);
        if (read(event.data.fd, &byte, 1) != 1 || write(event.data.fd, &byte, 1) != 1)
            return NULL;
    }
}

FRAME void flush_ledger(int millis) {
    pthread_mutex_lock(&g_ledger_lock);
    usleep(1000 * millis);
    pthread_mutex_unlock(&g_ledger_lock);
}

FRAME static void *audit_ledger(void *unused) {
    prctl(PR_SET_NAME, "auditor");
    pthread_mutex_lock(&g_audit_lock);
    next_deadlock = 1;
    usleep(50000);
    pthread_mutex_lock(&g_ledger_lock);
    return NULL;
}

static void churn(int pause_millis) {
    if (fork_as("churn") != 0)
        return;
    for (;; usleep(1000 * pause_millis)) {
        if (fork() == 0)
            _exit(execlp("true", "true", NULL));
        wait(NULL);
    }
}

static void spike(const char *kind, int millis) {
    pthread_t thread;
    if (!strcmp(kind, "lock"))
        flush_ledger(millis);
    else if (!strcmp(kind, "peer"))
        next_peer = millis;
    else if (!strcmp(kind, "sleep"))
        next_sleep = millis;
    else if (!strcmp(kind, "compute"))
        next_compute = millis;
    else if (!strcmp(kind, "stall"))
        next_stall = millis;
    else if (!strcmp(kind, "deadlock"))
        pthread_create(&thread, NULL, audit_ledger, NULL);
    else if (!strcmp(kind, "churn"))
        churn(millis);
    else
        exit(2);
}

int main(int argc, char **argv) {
    static struct connections connections[WORKERS];
    static int instance;
    pthread_t thread;
    alarm(argc > 1 ? atoi(argv[1]) : 60);
    for (int i = 0; i < WORKERS; i++)
        connections[i] = (struct connections){start_client(9000 + 1100 * i), start_database()};
    instance = epoll_create1(0);
    for (int i = 0; i < LOOP_CLIENTS; i++) {
        struct epoll_event event = {EPOLLIN, {.fd = start_client(7000 + 1300 * i)}};
        epoll_ctl(instance, EPOLL_CTL_ADD, event.data.fd, &event);
    }
    for (int i = 0; i < WORKERS; i++)
        pthread_create(&thread, NULL, worker, &connections[i]);
    pthread_create(&thread, NULL, event_loop, &instance);
    fputs("ready\n", stderr);

    char kind[16];
    for (int millis; scanf("%15s %d", kind, &millis) == 2;)
        spike(kind, millis);
    return 0;
}
