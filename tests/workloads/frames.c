/* Waits below frames that are hard to unwind or to name: frames SCENARIO [ARGUMENT]. */
#define _GNU_SOURCE
#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FRAME static __attribute__((noipa))
/* Keeps a value alive, and the call before it from becoming a jump. */
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

FRAME void pause_briefly(void) {
    KEEP(usleep(20000));
}

FRAME void in_handler(int number) {
    pause_briefly();
    KEEP(number);
}

FRAME void interrupted(void) {
    signal(SIGUSR1, in_handler);
    KEEP(raise(SIGUSR1));
}

FRAME void realigned(int size) {
    _Alignas(64) char aligned[64];
    char *variable = alloca(size);
    KEEP(aligned);
    pause_briefly();
    KEEP(variable);
}

FRAME void untouched_buffer(void) {
    char buffer[200 << 10];
    pause_briefly();
    KEEP(buffer);
}

FRAME void recurse(int depth) {
    depth ? recurse(depth - 1) : pause_briefly();
    KEEP(depth);
}

static inline __attribute__((always_inline)) void inlined(void) {
    pause_briefly();
}

FRAME void inlines(void) {
    inlined();
    KEEP(0);
}

FRAME void *awkward(void *unused) {
    interrupted();
    realigned(100);
    untouched_buffer();
    recurse(500);
    inlines();
    return unused;
}

/* Deeper than any copy of the stack. */
FRAME void bottomless(int depth) {
    char used[4096];
    memset(used, 1, sizeof used);
    depth ? bottomless(depth - 1) : pause_briefly();
    KEEP(used);
}

FRAME void spawns(void) {
    char *words[] = {"/bin/true", NULL};
    for (int i = 0; i < 20; i++) {
        pid_t child;
        posix_spawn(&child, words[0], NULL, NULL, words, environ);
        waitpid(child, NULL, 0);
    }
}

/* Each of 4,096 numbers takes its own path, through 12 calls of `left` or `right`. */
FRAME void left(int path, int depth), right(int path, int depth);
#define BRANCH(name)                                                                               \
    FRAME void name(int path, int depth) {                                                         \
        depth == 12 ? (void)usleep(1500) : (path & 1 ? left : right)(path >> 1, depth + 1);        \
        KEEP(name);                                                                                \
    }
BRANCH(left)
BRANCH(right)

FRAME void *some_paths(void *first) {
    for (long path = (long)first; path < 4096; path += 8)
        left(path, 0);
    return NULL;
}

FRAME void all_paths(void) {
    pthread_t threads[8];
    for (long i = 0; i < 8; i++)
        pthread_create(&threads[i], NULL, some_paths, (void *)i);
    for (int i = 0; i < 8; i++)
        pthread_join(threads[i], NULL);
}

FRAME void sleeps(int count, int microseconds) {
    for (int i = 0; i < count; i++)
        usleep(microseconds);
}

FRAME void *long_sleeps(void *unused) {
    sleeps(2, 200000);
    return unused;
}

FRAME void middling_sleeps(void) {
    sleeps(10, 20000);
    KEEP(0);
}

FRAME void three_lengths(void) {
    pthread_t threads[5];
    for (int i = 0; i < 5; i++)
        pthread_create(&threads[i], NULL, long_sleeps, NULL);
    sleeps(10, 1000);
    middling_sleeps();
    for (int i = 0; i < 5; i++)
        pthread_join(threads[i], NULL);
}

static long microseconds(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

static long time_off_cpu(void) {
    return microseconds(CLOCK_MONOTONIC) - microseconds(CLOCK_THREAD_CPUTIME_ID);
}

FRAME void stall(void) {
    KEEP(usleep(500000));
}

static void *spin_when_idle(void *unused) {
    sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0});
    for (;;)
        KEEP(unused);
    return unused;
}

/* The kernel charges a thread for its CPU's way out of idle, which `time_off_cpu` then misses. */
static void keep_cpu_awake(void) {
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here);
    pthread_t spinner;
    pthread_create(&spinner, NULL, spin_when_idle, NULL);
}

/* Until it has been off the CPU for as long as the stall. */
FRAME void tiny_sleeps(void) {
    long start = time_off_cpu();
    while (time_off_cpu() < start + 500000)
        usleep(100);
}

static _Atomic long brief_total, longer_total;

FRAME void brief_sleep(void) {
    long start = time_off_cpu();
    usleep(100);
    brief_total += time_off_cpu() - start;
}

FRAME void longer_sleep(void) {
    long start = time_off_cpu();
    usleep(900);
    longer_total += time_off_cpu() - start;
}

FRAME void *two_sleeps(void *unused) {
    for (int i = 0; i < 1500; i++) {
        for (int j = 0; j < 2; j++)
            brief_sleep();
        longer_sleep();
    }
    return unused;
}

/* Far more waits than can be sampled. Prints the share of the time that the brief ones took. */
FRAME void crowd(void) {
    pthread_t threads[16];
    for (int i = 0; i < 16; i++)
        pthread_create(&threads[i], NULL, two_sleeps, NULL);
    for (int i = 0; i < 16; i++)
        pthread_join(threads[i], NULL);
    fprintf(stderr, "%f\n", (double)brief_total / (brief_total + longer_total));
}

FRAME long sleeps_until(long deadline_ns) {
    struct timespec deadline = {deadline_ns / 1000000000, deadline_ns % 1000000000};
    long start = time_off_cpu();
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL);
    return time_off_cpu() - start;
}

FRAME void first_beat(long deadline_ns) {
    brief_total += sleeps_until(deadline_ns);
}

FRAME void second_beat(long deadline_ns) {
    longer_total += sleeps_until(deadline_ns);
}

/* Keeps time with a period that divides the quantum. Prints the share of the first beat. */
FRAME void metronome(void) {
    const long period_ns = 1 << 19;
    long bar = microseconds(CLOCK_MONOTONIC) * 1000;
    for (int i = 0; i < 7000; i++, bar += period_ns) {
        first_beat(bar + period_ns / 3);
        second_beat(bar + period_ns);
    }
    fprintf(stderr, "%f\n", (double)brief_total / (brief_total + longer_total));
}

FRAME void loads_library(const char *path) {
    pause_briefly();
    int (*nap)(int) = dlsym(dlopen(path, RTLD_NOW), "nap_in_library");
    KEEP(nap(100));
}

/* Maps a file as code, and truncates it while peeka has it open. */
FRAME void truncates_library(const char *path) {
    loads_library(path);
    KEEP(truncate(path, 0));
    pause_briefly();
    _exit(0);
}

/* Calls its argument from code with a frame pointer and no file, which a perf map names. */
FRAME void runs_compiled_code(void) {
#ifdef __x86_64__
    /* push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret */
    const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
#else
    /* stp x29, x30, [sp, -16]!; mov x29, sp; blr x0; ldp x29, x30, [sp], 16; ret */
    const unsigned code[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#endif
    char *page = mmap(NULL, 4096, PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    __builtin___clear_cache(page, page + sizeof code);
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    fprintf(map, "%lx %zx Script.tick app.js:7\n", (unsigned long)page, sizeof code);
    fclose(map);
    for (int i = 0; i < 10; i++)
        ((void (*)(void (*)(void)))page)(pause_briefly);
    unlink(path);
}

FRAME void at_thread_exit(void *unused) {
    pause_briefly();
    KEEP(unused);
}

FRAME void *exits_thread(void *unused) {
    static pthread_key_t key;
    pthread_key_create(&key, at_thread_exit);
    pthread_setspecific(key, &key);
    pthread_exit(unused);
}

FRAME void at_process_exit(void) {
    pause_briefly();
    KEEP(0);
}

/* Waits below functions that never return. */
FRAME void farewell(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, exits_thread, NULL);
    pthread_join(thread, NULL);
    atexit(at_process_exit);
    exit(0);
}

FRAME void formats(long number) {
    char text[128];
    snprintf(text, sizeof text, "%ld %s %8.3f %lx", number, "word", number / 7.0, number);
    KEEP(strtol(text, NULL, 10));
}

FRAME int compare(const void *left, const void *right) {
    return memcmp(left, right, sizeof(long));
}

FRAME void sorts(void) {
    long numbers[8];
    for (int i = 0; i < 8; i++)
        numbers[i] = random();
    qsort(numbers, 8, sizeof *numbers, compare);
}

FRAME void allocates(long number) {
    char *block = calloc(1, 1 + number % 3000);
    KEEP(block);
    free(block);
    KEEP(0);
}

FRAME long reads_clock(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec;
}

/* Runs in many parts of the C library, for a minute. */
FRAME void busy(void) {
    long end = reads_clock() + 60;
    for (long round = 0; reads_clock() < end; round++) {
        formats(round);
        sorts();
        allocates(round);
        if (round == 1000)
            fputs("ready\n", stderr);
    }
}

#ifdef __x86_64__
/* Calls its argument. It has no table and no frame pointer, moves the stack by an amount that its
 * instructions do not show, and leaves by a jump. */
void opaque(void (*function)(void), long bytes);
__asm__(".text\n"
        ".type opaque, @function\n"
        "opaque:\n"
        "    push %rbx\n"
        "    mov %rsi, %rbx\n"
        "    sub %rbx, %rsp\n"
        "    call *%rdi\n"
        "    add %rbx, %rsp\n"
        "    pop %rbx\n"
        "    pop %rax\n"
        "    jmp *%rax\n"
        ".size opaque, . - opaque\n");
#endif

int main(int argc, char **argv) {
    const char *scenario = argc > 1 ? argv[1] : "";
    pthread_t thread;
    if (!strcmp(scenario, "awkward")) {
        awkward(NULL);
        pthread_create(&thread, NULL, awkward, NULL);
        pthread_join(thread, NULL);
    } else if (!strcmp(scenario, "bottomless"))
        bottomless(100);
    else if (!strcmp(scenario, "spawn"))
        spawns();
    else if (!strcmp(scenario, "paths"))
        all_paths();
    else if (!strcmp(scenario, "crowd"))
        crowd();
    else if (!strcmp(scenario, "metronome"))
        metronome();
    else if (!strcmp(scenario, "lengths"))
        three_lengths();
    else if (!strcmp(scenario, "tiny")) {
        stall();
        keep_cpu_awake();
        tiny_sleeps();
    } else if (!strcmp(scenario, "library"))
        loads_library(argv[2]);
    else if (!strcmp(scenario, "truncate"))
        truncates_library(argv[2]);
    else if (!strcmp(scenario, "jit"))
        runs_compiled_code();
    else if (!strcmp(scenario, "farewell"))
        farewell();
    else if (!strcmp(scenario, "busy"))
        busy();
#ifdef __x86_64__
    else if (!strcmp(scenario, "opaque"))
        opaque(pause_briefly, 64);
#endif
    else
        return 2;
    return 0;
}
