// native SCENARIO SECONDS stages a small reproduction of a latency incident.
//
// It prints `ready PID` once the fault is in progress, where PID is the service that suffers. This
// process only supervises. After SECONDS it ends its children, removes what it made, and prints the
// latency that the service measured itself. freeze2 and thrash need root, for a cgroup.
#include "native.h"
#include <string.h>

struct board *board;
volatile long sink;

struct scenario {
    const char *name;
    void (*stage)(void);
};

static const struct scenario scenarios[] = {
    {"backoff", stage_backoff},
    {"convoy", stage_convoy},
    {"flock", stage_flock},
    {"forklock", stage_forklock},
    {"freeze2", stage_freeze2},
    {"healthy", stage_healthy},
    {"herd", stage_herd},
    {"leader", stage_leader},
    {"logpipe", stage_logpipe},
    {"logstuck", stage_logstuck},
    {"nagle", stage_nagle},
    {"pool", stage_pool},
    {"sigstop", stage_sigstop},
    {"smaps", stage_smaps},
    {"spinlock", stage_spinlock},
    {"thrash", stage_thrash},
    {"vfork", stage_vfork},
    {"yield", stage_yield},
    {NULL, NULL},
};

static const struct scenario *find_scenario(const char *name) {
    for (const struct scenario *scenario = scenarios; scenario->name; scenario++)
        if (strcmp(name, scenario->name) == 0)
            return scenario;
    return NULL;
}

static void print_usage(void) {
    fprintf(stderr, "usage: native SCENARIO SECONDS\nscenarios:");
    for (const struct scenario *scenario = scenarios; scenario->name; scenario++)
        fprintf(stderr, " %s", scenario->name);
    fputc('\n', stderr);
}

static void on_stop(int signal_number) {
    stopping = signal_number;
}

// Lets the service settle, and forgets the requests so far.
static void warm_up(void) {
    usleep(300000);
    board->requests = 0;
    board->total_ns = 0;
    board->worst_ns = 0;
    board->slow_ns = 0;
}

static void print_latency(long elapsed_ns) {
    long requests = board->requests;
    double mean_ms = requests ? board->total_ns / 1e6 / requests : 0;
    fprintf(stderr,
            "load %ld requests in %.1f s, mean %.3f ms, worst %.1f ms, "
            "%.2f s in requests over 5 ms\n",
            requests, elapsed_ns / 1e9, mean_ms, board->worst_ns / 1e6, board->slow_ns / 1e9);
}

int main(int argc, char **argv) {
    const struct scenario *scenario = argc == 3 ? find_scenario(argv[1]) : NULL;
    if (!scenario) {
        print_usage();
        return 2;
    }
    double seconds = atof(argv[2]);
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (board == MAP_FAILED)
        die("mmap");
    signal(SIGTERM, on_stop);
    signal(SIGINT, on_stop);

    scenario->stage();
    if (!stopping) {
        warm_up();
        printf("ready %d\n", service_pid);
        fflush(stdout);
    }
    long began = now();
    while (!stopping && now() - began < seconds * 1e9)
        usleep(50000);
    print_latency(now() - began);

    end_children();
    remove_cgroup();
    return board->ready ? 0 : 1;
}
