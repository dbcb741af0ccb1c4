// rwlock_reader SHARED: the thread "reader" keeps a read lock for 100 ms at a time, in slow_scan.
// Three innocent writers wait for it. If SHARED is 1, the lock is one that processes can share.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

pthread_rwlock_t table_lock;

__attribute__((noinline)) static void slow_scan(void) {
    usleep(100000);
    // This keeps the function's frame on the stack during the sleep.
    asm("");
}

static void *reader(void *unused) {
    pthread_setname_np(pthread_self(), "reader");
    for (int i = 0; i < 14; i++) {
        pthread_rwlock_rdlock(&table_lock);
        slow_scan();
        pthread_rwlock_unlock(&table_lock);
        usleep(5000);
    }
    return NULL;
}

static void *writer(void *unused) {
    pthread_setname_np(pthread_self(), "writer");
    for (;;) {
        pthread_rwlock_wrlock(&table_lock);
        pthread_rwlock_unlock(&table_lock);
        usleep(2000);
    }
    return NULL;
}

int main(int argc, char **argv) {
    int shared = argc > 1 ? atoi(argv[1]) : 0;
    pthread_rwlockattr_t attributes;
    pthread_rwlockattr_init(&attributes);
    pthread_rwlockattr_setpshared(&attributes, shared);
    pthread_rwlock_init(&table_lock, &attributes);

    pthread_t reader_thread;
    pthread_create(&reader_thread, NULL, reader, NULL);
    for (int i = 0; i < 3; i++) {
        pthread_t writer_thread;
        pthread_create(&writer_thread, NULL, writer, NULL);
    }
    pthread_join(reader_thread, NULL);
    return 0;
}
