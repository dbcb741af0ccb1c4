/* held_up SCENARIO is held up by the kernel, or by itself, for at most 120 s. Its thread has the
 * scenario's name. The scenarios that need a cgroup begin when they get a line on their input. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/membarrier.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#define MIB (1L << 20)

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

/* Nothing is wrong with it, until someone stops it. */
FRAME static void ticker(void) {
    ready();
    for (;;)
        usleep(5000);
}

FRAME static void signalled(void) {
    int parent = getpid();
    if (fork_as("stopper") == 0) {
        for (;; usleep(100000)) {
            kill(parent, SIGSTOP);
            usleep(100000);
            kill(parent, SIGCONT);
        }
    }
    ticker();
}

/* The tracer never lets go. */
FRAME static void traced(void) {
    int parent = getpid();
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    if (fork_as("debugger") == 0) {
        ptrace(PTRACE_SEIZE, parent, 0, 0);
        ptrace(PTRACE_INTERRUPT, parent, 0, 0);
        waitpid(parent, NULL, __WALL);
        ready();
        pause();
    }
    for (;;)
        usleep(5000);
}

FRAME static void spinner(void) {
    pthread_spinlock_t lock;
    pthread_spin_init(&lock, PTHREAD_PROCESS_PRIVATE);
    pthread_spin_lock(&lock);
    ready();
    pthread_spin_lock(&lock);
}

FRAME static void grace_period(void) {
    ready();
    while (syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0) == 0) {
    }
}

FRAME static void spawner(void) {
    ready();
    for (;;) {
        if (vfork() == 0) {
            usleep(50000);
            _exit(0);
        }
        wait(NULL);
    }
}

FRAME static void file_locker(void) {
    if (fork_as("cron") == 0) {
        flock(open("state.lock", O_RDWR | O_CREAT, 0600), LOCK_EX);
        pause();
    }
    int file = open("state.lock", O_RDWR | O_CREAT, 0600);
    for (; flock(file, LOCK_EX | LOCK_NB) == 0; usleep(1000))
        flock(file, LOCK_UN);
    ready();
    flock(file, LOCK_EX);
}

/* It reads all over a file of 32 MiB. The working directory must be on a disk. */
FRAME static void thrasher(void) {
    static char block[MIB] = {1};
    fputs("held\n", stderr);
    getchar();
    int file = open(".", O_TMPFILE | O_RDWR, 0600);
    for (int written = 0; written < 32; written++)
        if (write(file, block, MIB) != MIB || fdatasync(file))
            return;
    volatile char *pages = mmap(NULL, 32 * MIB, PROT_READ, MAP_SHARED, file, 0);
    madvise((void *)pages, 32 * MIB, MADV_RANDOM);
    ready();
    for (;;)
        pages[random() % (32 * MIB)];
}

FRAME static void grower(void) {
    fputs("held\n", stderr);
    getchar();
    ready();
    for (int grown = 0; grown < 64; grown++)
        explicit_bzero(malloc(MIB), MIB);
    pause();
}

/* It writes all over 24 MiB of its own memory. */
FRAME static void swapper(void) {
    fputs("held\n", stderr);
    getchar();
    volatile char *pages = malloc(24 * MIB);
    ready();
    for (;;)
        pages[random() % (24 * MIB)]++;
}

/* It overwrites the start of the file that $DISK names, again and again. */
FRAME static void dirtier(void) {
    static char block[1 << 16];
    int file = open(getenv("DISK"), O_WRONLY);
    ready();
    for (long offset = 0; pwrite(file, block, sizeof block, offset % (32 * MIB)) > 0;)
        offset += sizeof block;
}

int main(int argc, char **argv) {
#define SCENARIO(name)                                                                             \
    { #name, name }
    const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        SCENARIO(ticker),       SCENARIO(signalled), SCENARIO(traced),      SCENARIO(spinner),
        SCENARIO(grace_period), SCENARIO(spawner),   SCENARIO(file_locker), SCENARIO(thrasher),
        SCENARIO(grower),       SCENARIO(swapper),   SCENARIO(dirtier),
    };
    alarm(120);
    for (size_t i = 0; argc == 2 && i < sizeof scenarios / sizeof *scenarios; i++) {
        if (!strcmp(argv[1], scenarios[i].name)) {
            prctl(PR_SET_NAME, argv[1]);
            scenarios[i].run();
        }
    }
    return 2;
}
