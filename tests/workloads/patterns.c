/* Patterns of sleeping and waking that have misled other tracers.
 *
 *   patterns naps|flicker|bursts|workers|crowd|storm|churn|wakes|reuse|exec
 *
 * Prints "ready PID" on stderr, waits for a line on stdin, plays the pattern, and prints "done".
 * Its threads then stay parked until stdin ends, so /proc gives their final counts.
 */
#define _GNU_SOURCE
#include <linux/sched.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define ANY_CPU -1
#define LIFETIME_SECONDS 120

typedef struct {
    const char *name;
    void (*body)(void);
    int cpu;
} Plan;

static cpu_set_t allowed;
static sem_t finished, ping, pong;

static void die(const char *what) {
    perror(what);
    exit(1);
}

static void *play(void *arg) {
    Plan *plan = arg;
    pthread_setname_np(pthread_self(), plan->name);
    if (plan->cpu != ANY_CPU) {
        cpu_set_t one;
        CPU_ZERO(&one);
        CPU_SET(plan->cpu, &one);
        sched_setaffinity(0, sizeof one, &one);
    }
    plan->body();
    sem_post(&finished);
    for (;;)
        pause();
    return NULL;
}

static void spawn(const char *name, void (*body)(void), int cpu) {
    pthread_t thread;
    Plan *plan = malloc(sizeof *plan);
    *plan = (Plan){name, body, cpu};
    if (pthread_create(&thread, NULL, play, plan))
        die("pthread_create");
}

static void await(int threads) {
    while (threads--)
        sem_wait(&finished);
}

static void await_signal_to_start(void) {
    fprintf(stderr, "ready %d\n", getpid());
    if (getchar() == EOF)
        exit(0);
}

static int allowed_cpu_from(int cpu, int step) {
    while (!CPU_ISSET(cpu, &allowed))
        cpu += step;
    return cpu;
}

static void nap_often(void) {
    for (int i = 0; i < 1000; i++)
        usleep(100);
}

/* 1,000 sleeps of 100 µs on every CPU. */
static void naps(void) {
    await_signal_to_start();
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed))
            spawn("pt-nap", nap_often, cpu);
    await(CPU_COUNT(&allowed));
}

static void run_and_nap(void) {
    for (;; usleep(300))
        for (clock_t end = clock() + 300; clock() < end;) {
        }
}

/* Runs half of the time, so what a tracer lists is soon out of date. It needs no signal to start.
 */
static void flicker(void) {
    spawn("pt-flicker", run_and_nap, allowed_cpu_from(CPU_SETSIZE - 1, -1));
    await_signal_to_start();
}

#define BURSTS 3
#define BURST_LENGTH 1000

static void send_bursts(void) {
    for (int i = 0; i < BURSTS * BURST_LENGTH; i++) {
        if (i && i % BURST_LENGTH == 0)
            usleep(500000);
        sem_post(&ping);
        sem_wait(&pong);
    }
}

static void answer_bursts(void) {
    for (int i = 0; i < BURSTS * BURST_LENGTH; i++) {
        sem_wait(&ping);
        sem_post(&pong);
    }
}

/* Bursts of futex wakeups between two CPUs, 500 ms apart. Many overtake the switch-out. */
static void bursts(void) {
    await_signal_to_start();
    spawn("pt-ping", send_bursts, allowed_cpu_from(0, 1));
    spawn("pt-pong", answer_bursts, allowed_cpu_from(CPU_SETSIZE - 1, -1));
    await(2);
}

static void work(void) {
    for (int i = 0; i < 20; i++)
        usleep(1000);
}

static void work_when_told(void) {
    sem_wait(&ping);
    work();
}

/* Three workers that are there before the tracer, and one that comes later. */
static void workers(void) {
    for (int i = 0; i < 3; i++)
        spawn("pt-early", work_when_told, ANY_CPU);
    await_signal_to_start();
    for (int i = 0; i < 3; i++)
        sem_post(&ping);
    spawn("pt-late", work, ANY_CPU);
    await(4);
}

static int short_processes;

/* One at a time, so the machine is never short of pids or memory. */
static void spawn_short_processes(void) {
    for (int i = 0; i < short_processes; i++) {
        pid_t child = vfork();
        if (child == 0)
            _exit(0);
        if (child < 0 || waitpid(child, NULL, 0) < 0)
            die("vfork");
    }
}

static void spawn_on_two_cpus(int processes) {
    short_processes = processes / 2;
    spawn("pt-short", spawn_short_processes, allowed_cpu_from(0, 1));
    spawn("pt-short", spawn_short_processes, allowed_cpu_from(CPU_SETSIZE - 1, -1));
    await(2);
}

/* 30,000 short processes, then 200 sleepers. */
static void crowd(void) {
    await_signal_to_start();
    spawn_on_two_cpus(30000);
    for (int i = 0; i < 200; i++)
        spawn("pt-sleeper", work, ANY_CPU);
    await(200);
}

static void storm(void) {
    await_signal_to_start();
    spawn_on_two_cpus(100000);
}

/* 50 short processes for each line on stdin. */
static void churn(void) {
    short_processes = 50;
    await_signal_to_start();
    do {
        alarm(LIFETIME_SECONDS);
        spawn_short_processes();
    } while (getchar() != EOF);
}

/* Five processes have one pid in turn. "pt-life-N" sleeps 20 * N times. */
static void reuse(void) {
    await_signal_to_start();
    pid_t pid = 0;
    for (int life = 1; life <= 5; life++) {
        struct clone_args same_pid = {
            .exit_signal = SIGCHLD, .set_tid = (size_t)&pid, .set_tid_size = 1};
        pid_t child = pid ? syscall(SYS_clone3, &same_pid, sizeof same_pid) : fork();
        if (child == 0) {
            char name[] = "pt-life-N";
            name[8] = '0' + life;
            pthread_setname_np(pthread_self(), name);
            while (life--)
                work();
            _exit(0);
        }
        if (child < 0 || waitpid(pid = child, NULL, 0) < 0)
            die("clone3");
    }
}

static void work_then_exec(void) {
    work();
    execl("/proc/self/exe", "patterns", "reborn", NULL);
    die("exec");
}

/* A thread that is not the leader calls exec, and so takes the leader's tid. */
static void exec_from_thread(void) {
    await_signal_to_start();
    spawn("pt-exec", work_then_exec, ANY_CPU);
    await(1);
}

static void reborn(void) {
    pthread_setname_np(pthread_self(), "pt-reborn");
    work();
}

/* Wakes a child process 1,000 times. The child's pid is on stdout. */
static void wakes(void) {
    int line[2];
    char token;
    if (pipe(line))
        die("pipe");
    pid_t child = fork();
    if (child == 0) {
        pthread_setname_np(pthread_self(), "pt-woken");
        close(line[1]);
        while (read(line[0], &token, 1) == 1) {
        }
        _exit(0);
    }
    dprintf(STDOUT_FILENO, "%d\n", child);
    await_signal_to_start();
    for (int i = 0; i < 1000; i++) {
        if (write(line[1], "x", 1) != 1)
            die("write");
        /* On a slow machine too, each token finds the reader asleep. */
        for (int unread = 1; unread; ioctl(line[0], FIONREAD, &unread))
            usleep(200);
    }
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } table[] = {
        {"naps", naps},     {"bursts", bursts},   {"workers", workers},
        {"crowd", crowd},   {"storm", storm},     {"churn", churn},
        {"wakes", wakes},   {"reuse", reuse},     {"exec", exec_from_thread},
        {"reborn", reborn}, {"flicker", flicker},
    };

    alarm(LIFETIME_SECONDS);
    sched_getaffinity(0, sizeof allowed, &allowed);
    sem_init(&finished, 0, 0);
    sem_init(&ping, 0, 0);
    sem_init(&pong, 0, 0);
    for (size_t i = 0; argc == 2 && i < sizeof table / sizeof *table; i++) {
        if (strcmp(argv[1], table[i].name))
            continue;
        table[i].run();
        fputs("done\n", stderr);
        while (getchar() != EOF) {
        }
        return 0;
    }
    fputs("usage: patterns naps|flicker|bursts|workers|crowd|storm|churn|wakes|reuse|exec\n",
          stderr);
    return 2;
}
