/* Workloads with one planted fault each and a known right answer.
 *
 *   gcc -O2 -g -pthread *.c -o planted
 *   planted SCENARIO SECONDS
 *
 * stderr: "ready PID" once the fault is in place. stdout: one JSON line at exit.
 * SIGINT and SIGTERM end a scenario early. Exit status 77: it cannot be set up here.
 *
 * PLANTED_HOLD=1     print "held PID" and create no thread until stdin gives a byte or ends
 * PLANTED_DELAY_MS   wait this long before creating threads
 * PLANTED_LINGER_MS  stay alive afterwards, for tracers that symbolize late
 * PLANTED_CPU        the CPU of the pinned scenarios (default: the last allowed one)
 */
#include "planted.h"

#include <signal.h>

/* cpusplit: self time main 10, A 5, B 15, C 20, D 50; main->A->B->D and A->C */
static int64_t cum_A, cum_B, cum_C, cum_D;
#define CPU_TIMED(sum, call)                                                                       \
    do {                                                                                           \
        int64_t c0_ = cpu_now();                                                                   \
        call;                                                                                      \
        sum += cpu_now() - c0_;                                                                    \
    } while (0)

FRAME static void split_D(long unit) {
    SPIN(50 * unit);
}

FRAME static void split_C(long unit) {
    SPIN(20 * unit);
}

FRAME static void split_B(long unit) {
    SPIN(15 * unit);
    CPU_TIMED(cum_D, split_D(unit));
}

FRAME static void split_A(long unit) {
    SPIN(5 * unit);
    CPU_TIMED(cum_B, split_B(unit));
    CPU_TIMED(cum_C, split_C(unit));
}

INLINE void cpusplit(void) { /* inlined: main's 10% has to be main's own */
    Thread *t = &threads[thread_count++];
    t->name = "pl-main";
    t->role = "subject";
    t->tid = gettid();
    t->cpu = -1;
    t->born = now();
    ready();
    int64_t c0 = cpu_now();
    for (int64_t end = now() + seconds * 1e9; now() < end && !stop;) {
        long unit = 50000 + random() % 50000; /* jitter, so no sampling rate locks on */
        SPIN(10 * unit);
        CPU_TIMED(cum_A, split_A(unit));
    }
    double pct = 100.0 / (cpu_now() - c0);
    read_kernel_truth(t);
    note("\"cause\":\"on_cpu\",\"self_pct\":{\"main\":%.2f,\"split_A\":%.2f,\"split_B\":%.2f,"
         "\"split_C\":%.2f,\"split_D\":%.2f},"
         "\"cum_pct\":{\"main\":100,\"split_A\":%.2f,\"split_B\":%.2f,\"split_C\":%.2f,\"split_D\":"
         "%.2f}",
         100 - cum_A * pct, (cum_A - cum_B - cum_C) * pct, (cum_B - cum_D) * pct, cum_C * pct,
         cum_D * pct, cum_A * pct, cum_B * pct, cum_C * pct, cum_D * pct);
}

double seconds;
int pin_cpu;
atomic_int stop;

static long env_number(const char *name, long fallback) {
    const char *v = getenv(name);
    return v ? atol(v) : fallback;
}

static void on_signal(int sig) {
    (void)sig;
    stop = 1;
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } table[] = {
        {"convoy", convoy},           {"noisy", noisy},         {"chain", chain},
        {"deadlock", deadlock},       {"inversion", inversion}, {"sleeper", sleeper},
        {"uncontended", uncontended}, {"cpusplit", NULL},       {"fsync", disk},
        {"throttle", throttle},       {"hotlock", hotlock},     {"zoo", zoo},
    };

    size_t count = sizeof table / sizeof *table, i = 0;
    while (argc == 3 && i < count && strcmp(argv[1], table[i].name))
        i++;
    if (argc != 3 || i == count || !((seconds = atof(argv[2])) > 0 && seconds <= 600)) {
        fputs("usage: planted SCENARIO SECONDS (0 < SECONDS <= 600)\nscenarios:", stderr);
        for (i = 0; i < count; i++)
            fprintf(stderr, " %s", table[i].name);
        fputc('\n', stderr);
        return 2;
    }
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    for (int c = 0; c < CPU_SETSIZE; c++)
        if (CPU_ISSET(c, &allowed))
            pin_cpu = c;
    pin_cpu = env_number("PLANTED_CPU", pin_cpu);
    signal(SIGINT, on_signal);
    signal(SIGTERM, on_signal);
    pthread_setname_np(pthread_self(), "pl-main");
    long delay = env_number("PLANTED_DELAY_MS", 0), linger = env_number("PLANTED_LINGER_MS", 0);
    alarm(seconds * 2 + (delay + linger) / 1000 + 20); /* backstop: always ends by itself */
    if (env_number("PLANTED_HOLD", 0)) {
        fprintf(stderr, "held %d\n", getpid());
        getchar();
    }
    nap(delay * MS);
    int64_t start = now();
    if (table[i].run)
        table[i].run();
    else
        cpusplit();
    print_truth(table[i].name, start);
    nap(linger * MS);
    _exit(0); /* some threads are stuck on purpose */
}
