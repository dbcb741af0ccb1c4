// A healthy program that waits for a mutex once, for 10 ms. Just before, it has io_uring start
// workers, which stay blocked in opening a FIFO that it makes in the current directory.
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/io_uring.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REQUESTS 4

pthread_mutex_t g_lock = PTHREAD_MUTEX_INITIALIZER;

static void *holder(void *unused) {
    pthread_setname_np(pthread_self(), "holder");
    pthread_mutex_lock(&g_lock);
    usleep(12000);
    pthread_mutex_unlock(&g_lock);
    return NULL;
}

static void *map_ring(int ring, off_t part) {
    return mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, part);
}

int main(void) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(1, &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
    mkfifo("fifo", 0600);

    struct io_uring_params parameters = {0};
    int ring = syscall(SYS_io_uring_setup, 8, &parameters);
    char *queue = map_ring(ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *requests = map_ring(ring, IORING_OFF_SQES);
    unsigned *queued_indexes = (unsigned *)(queue + parameters.sq_off.array);
    volatile unsigned *queue_tail = (unsigned *)(queue + parameters.sq_off.tail);

    pthread_t holder_thread;
    pthread_create(&holder_thread, NULL, holder, NULL);
    usleep(2000);

    for (int i = 0; i < REQUESTS; i++) {
        requests[i] = (struct io_uring_sqe){
            .opcode = IORING_OP_OPENAT,
            .flags = IOSQE_ASYNC,
            .fd = AT_FDCWD,
            .addr = (uintptr_t) "fifo",
        };
        queued_indexes[i] = i;
    }
    *queue_tail = REQUESTS;
    syscall(SYS_io_uring_enter, ring, REQUESTS, 0, 0, NULL, 0);

    pthread_mutex_lock(&g_lock);
    pthread_mutex_unlock(&g_lock);
    usleep(1500000);
    return 0;
}
