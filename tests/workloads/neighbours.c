/* neighbours ROLE NAME: processes that hold each other up, for 20 s at most.
 *   spin     uses its CPU
 *   relay    asks a process over a socket, which asks a slow one over a pipe
 *   journal  two threads write through one synchronous file, whose position the kernel locks */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define FRAME static __attribute__((noipa))
#define NO_TAIL_CALL() __asm__ volatile("")

static int journal;

FRAME void spin(void) {
    for (;;)
        NO_TAIL_CALL();
}

static void receive(int from) {
    char byte;
    if (read(from, &byte, 1) != 1)
        _exit(0);
}

static void send_byte(int to) {
    if (write(to, "x", 1) != 1)
        _exit(0);
}

FRAME void ask(int to, int from) {
    send_byte(to);
    receive(from);
    NO_TAIL_CALL();
}

FRAME void slow_query(void) {
    usleep(20000);
    NO_TAIL_CALL();
}

/* Each process ends when the one before it does. */
static void relay(void) {
    int front[2], queries[2], answers[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, front))
        return;
    int is_client = fork();
    close(front[is_client ? 1 : 0]);
    while (is_client)
        ask(front[0], front[0]);

    if (pipe(queries) || pipe(answers))
        return;
    int is_gateway = fork();
    close(queries[is_gateway ? 0 : 1]);
    prctl(PR_SET_NAME, is_gateway ? "gateway" : "database");
    if (!is_gateway)
        fputs("ready\n", stderr);
    for (;;) {
        receive(is_gateway ? front[1] : queries[0]);
        is_gateway ? ask(queries[1], answers[0]) : slow_query();
        send_byte(is_gateway ? front[1] : answers[1]);
    }
}

FRAME void *append_entries(void *unused) {
    for (;;)
        send_byte(journal);
    return unused;
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    alarm(20);
    prctl(PR_SET_NAME, argv[2]);
    if (!strcmp(argv[1], "relay")) {
        relay();
        return 1;
    }
    fputs("ready\n", stderr);
    if (!strcmp(argv[1], "spin"))
        spin();
    pthread_t thread;
    journal = open(".", O_TMPFILE | O_WRONLY | O_SYNC, 0600);
    pthread_create(&thread, 0, append_entries, 0);
    append_entries(0);
}
