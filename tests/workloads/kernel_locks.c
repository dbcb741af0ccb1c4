/* Two pairs of threads contend for the kernel's locks, for 60 s at most. One pair shares a file's
 * position, which has a mutex. The other shares an inode, which has a reader-writer semaphore.
 * In each pair, one thread writes without a pause, and the other rests after each write. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#define FRAME static __attribute__((noipa))
#define NO_TAIL_CALL() __asm__ volatile("")

static char block[4 << 20];
static int file_with_position;
static int file_with_inode;

FRAME void write_at_position(size_t size) {
    if (lseek(file_with_position, 0, SEEK_SET) || write(file_with_position, block, size) < 0)
        _exit(1);
    NO_TAIL_CALL();
}

FRAME void write_to_inode(size_t size) {
    if (pwrite(file_with_inode, block, size, 0) < 0)
        _exit(1);
    NO_TAIL_CALL();
}

FRAME void rest(void) {
    usleep(20000);
    NO_TAIL_CALL();
}

struct writer {
    const char *name;
    void (*write)(size_t size);
    int rests;
};

static void *run(void *argument) {
    const struct writer *writer = argument;
    prctl(PR_SET_NAME, writer->name);
    for (;;) {
        writer->write(writer->rests ? 1 : sizeof block);
        if (writer->rests)
            rest();
    }
    return 0;
}

int main(void) {
    static struct writer writers[] = {
        {"position-hog", write_at_position, 0},
        {"position-rester", write_at_position, 1},
        {"inode-hog", write_to_inode, 0},
        {"inode-rester", write_to_inode, 1},
    };
    alarm(60);
    file_with_position = open(".", O_TMPFILE | O_WRONLY, 0600);
    file_with_inode = open(".", O_TMPFILE | O_WRONLY, 0600);

    /* On one CPU a waiter must sleep, rather than spin until the holder is done. */
    cpu_set_t here = {0};
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here);

    pthread_t thread;
    for (size_t i = 0; i < sizeof writers / sizeof *writers; i++)
        pthread_create(&thread, 0, run, &writers[i]);
    fputs("ready\n", stderr);
    pause();
}
