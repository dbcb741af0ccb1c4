// Incidents in which a service sleeps on a lock.
#include "native.h"
#include <sys/file.h>

// convoy: the thread "flusher" holds log_lock for 100 ms at a time, in flush_log. The workers wait
// in write_log.

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;

static FRAME void write_log(void) {
    pthread_mutex_lock(&log_lock);
    pthread_mutex_unlock(&log_lock);
}

static FRAME void flush_log(void) {
    pthread_mutex_lock(&log_lock);
    usleep(100000);
    pthread_mutex_unlock(&log_lock);
}

static void convoy_service(void) {
    start_workers(3, write_log, 1000);
    start_background("flusher", flush_log, 10000);
    board->ready = 1;
}

void stage_convoy(void) {
    serve(convoy_service);
}

// leader: the same convoy, in a process whose main thread has exited. Its /proc/PID/maps is empty.

static void leader_service(void) {
    convoy_service();
    pthread_exit(NULL);
}

void stage_leader(void) {
    serve(leader_service);
}

// forklock: the service was forked while another thread held log_lock, so it hangs in write_log for
// an owner that it does not have. The parent's "flusher" has long released its own copy, and
// sleeps.

static void forked_service(void) {
    board->ready = 1;
    write_log();
}

void stage_forklock(void) {
    const long hour_us = 3600000000L;
    start_background("flusher", flush_log, hour_us);
    usleep(30000);
    serve(forked_service);
}

// flock: the process "helper" inherited the descriptor of a locked file, which its parent has since
// closed, and so holds the lock for good. The service hangs in lock_state_file.

static int shared_file;

static int reopen_shared_file(void) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", shared_file);
    return open(path, O_RDWR);
}

static FRAME void lock_state_file(void) {
    board->ready = 1;
    flock(reopen_shared_file(), LOCK_EX);
}

static FRAME void idle_helper(void) {
    pause();
}

void stage_flock(void) {
    shared_file = open_scratch_file();
    int locked_file = reopen_shared_file();
    flock(locked_file, LOCK_EX);
    start_neighbour("helper", idle_helper);
    close(locked_file);
    serve(lock_state_file);
}
