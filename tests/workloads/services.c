/* services SCENARIO [ARGUMENT] runs a small service for at most 30 s. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#define FAR_HOST "10.77.0.2"
#define FAR_PORT 7000
#define REQUEST_BYTES 1200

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

static void ready(void) {
    fputs("ready\n", stderr);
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

/* With port 0, this fills in the port that it gets. */
static int listen_at(struct sockaddr_in *address) {
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    socklen_t size = sizeof *address;
    if (bind(listener, (void *)address, size) || listen(listener, 16) ||
        getsockname(listener, (void *)address, &size))
        exit(1);
    return listener;
}

static int connect_to(const struct sockaddr_in *address) {
    for (;; usleep(10000)) {
        int connection = socket(AF_INET, SOCK_STREAM, 0), on = 1;
        setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
        if (connect(connection, (const void *)address, sizeof *address) == 0)
            return connection;
        close(connection);
    }
}

static struct sockaddr_in address_of(const char *host, int port) {
    return (struct sockaddr_in){AF_INET, htons(port), {inet_addr(host)}};
}

/* tail: most of the time goes to `render`, and one request in 100 also sleeps in `reload`. It
 * prints the microseconds that each such sleep took. */

FRAME void render(void) {
    burn_us(1500);
}

FRAME void reload(void) {
    long began = now_us();
    usleep(100000);
    printf("%ld\n", now_us() - began);
    fflush(stdout);
}

FRAME void handle_request(long number) {
    render();
    if (number % 100 == 0)
        reload();
}

static void tail(const char *unused) {
    ready();
    for (long number = 1;; number++) {
        handle_request(number);
        usleep(500);
    }
}

/* loop MICROSECONDS: an event loop has two clients, and a backlog of work that it goes through in
 * slices of that length. It polls between slices, and sleeps only once in 240 ms. */

FRAME void work_off_slice(long length) {
    burn_us(length);
}

static void loop(const char *slice) {
    struct sockaddr_in address = address_of("127.0.0.1", 0);
    int listener = listen_at(&address), instance = epoll_create1(0);
    for (int client = 0; client < 2; client++) {
        if (fork_as("client") == 0)
            for (int server = connect_to(&address); write(server, "x", 1) == 1;)
                usleep(3000 + 700 * client);
        struct epoll_event event = {EPOLLIN, {.fd = accept(listener, NULL, NULL)}};
        epoll_ctl(instance, EPOLL_CTL_ADD, event.data.fd, &event);
    }
    ready();
    for (long backlog_ends = 0;;) {
        struct epoll_event event;
        char bytes[4096];
        long left = backlog_ends - now_us();
        if (epoll_wait(instance, &event, 1, left > 0 ? 0 : -1) == 1 &&
            read(event.data.fd, bytes, sizeof bytes) <= 0)
            return;
        if (left > 0)
            work_off_slice(atol(slice));
        else if (left < -10000)
            backlog_ends = now_us() + 240000;
    }
}

/* server MILLISECONDS and client are for two hosts. A negative time means never to answer. */

static void server(const char *delay) {
    prctl(PR_SET_NAME, "far-server");
    struct sockaddr_in address = address_of("0.0.0.0", FAR_PORT);
    int client = accept(listen_at(&address), NULL, NULL);
    char request[REQUEST_BYTES];
    while (recv(client, request, sizeof request, MSG_WAITALL) > 0) {
        if (atol(delay) < 0)
            pause();
        usleep(1000 * atol(delay));
        send(client, "k", 1, 0);
    }
}

FRAME void load_orders(int server) {
    static char request[REQUEST_BYTES];
    if (send(server, request, sizeof request, 0) < 0 || recv(server, request, 1, 0) <= 0)
        exit(0);
}

static void client(const char *host) {
    struct sockaddr_in address = address_of(host ? host : FAR_HOST, FAR_PORT);
    int server = connect_to(&address);
    ready();
    for (;; usleep(10000))
        load_orders(server);
}

/* backlog: one worker takes 50 ms for each of the connections that four clients keep making. */

FRAME void charge_card(void) {
    usleep(50000);
}

static void backlog(const char *unused) {
    struct sockaddr_in address = address_of("127.0.0.1", 0);
    int listener = listen_at(&address);
    for (int client = 0; client < 4; client++) {
        if (fork_as("client") == 0) {
            for (char byte;;) {
                int server = connect_to(&address);
                recv(server, &byte, 1, 0);
                close(server);
            }
        }
    }
    usleep(50000);
    ready();
    for (;;) {
        int client = accept(listener, NULL, NULL);
        charge_card();
        close(client);
    }
}

int main(int argc, char **argv) {
    const struct {
        const char *name;
        void (*run)(const char *argument);
    } scenarios[] = {
        {"tail", tail},     {"loop", loop},       {"server", server},
        {"client", client}, {"backlog", backlog},
    };
    alarm(30);
    for (size_t i = 0; argc > 1 && i < sizeof scenarios / sizeof *scenarios; i++)
        if (!strcmp(argv[1], scenarios[i].name))
            scenarios[i].run(argv[2]);
    return 2;
}
