// The supervisor's children: the service, and its neighbours.
#include "native.h"
#include <sys/prctl.h>

pid_t service_pid;
volatile sig_atomic_t stopping;

static pid_t children[8];
static int child_count;

void die(const char *what) {
    perror(what);
    _exit(1);
}

// Runs `body` in a child, which then lives until the supervisor ends it or dies.
static pid_t spawn(const char *name, void (*body)(void)) {
    pid_t pid = fork();
    if (pid < 0)
        die("fork");
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_NAME, name);
        signal(SIGTERM, SIG_DFL);
        signal(SIGINT, SIG_DFL);
        body();
        for (;;)
            pause();
    }
    children[child_count++] = pid;
    return pid;
}

void serve(void (*body)(void)) {
    service_pid = spawn("service", body);
    while (!board->ready && !stopping) {
        bool has_died = waitpid(service_pid, NULL, WNOHANG) != 0;
        if (has_died) {
            stopping = 1;
            child_count--;
        }
        usleep(5000);
    }
}

void start_neighbour(const char *name, void (*body)(void)) {
    pid_t pid = spawn(name, body);
    fprintf(stderr, "truth %s %d\n", name, pid);
}

// SIGKILL also ends a child that is stopped, or frozen by a cgroup of version 2.
void end_children(void) {
    for (int i = child_count - 1; i >= 0; i--) {
        kill(children[i], SIGKILL);
        waitpid(children[i], NULL, 0);
    }
}
