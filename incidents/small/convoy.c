// convoy VICTIMS: the thread "holder" sleeps 20 ms under a mutex, in slow_flush. The victims wait
// for it in read_balance.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

// After a function's last call, this keeps the function's frame on the stack during that call.
#define KEEP_FRAME() asm("")

pthread_mutex_t g_lock = PTHREAD_MUTEX_INITIALIZER;

__attribute__((noinline)) static void slow_flush(void) {
    usleep(20000);
    KEEP_FRAME();
}

__attribute__((noinline)) static void read_balance(void) {
    pthread_mutex_lock(&g_lock);
    pthread_mutex_unlock(&g_lock);
    KEEP_FRAME();
}

static void *holder(void *unused) {
    pthread_setname_np(pthread_self(), "holder");
    for (int i = 0; i < 60; i++) {
        pthread_mutex_lock(&g_lock);
        slow_flush();
        pthread_mutex_unlock(&g_lock);
        usleep(5000);
    }
    return NULL;
}

static void *victim(void *unused) {
    pthread_setname_np(pthread_self(), "victim");
    for (;;) {
        read_balance();
        usleep(2000);
    }
    return NULL;
}

int main(int argc, char **argv) {
    int victims = argc > 1 ? atoi(argv[1]) : 1;
    pthread_t holder_thread;
    pthread_create(&holder_thread, NULL, holder, NULL);
    for (int i = 0; i < victims; i++) {
        pthread_t victim_thread;
        pthread_create(&victim_thread, NULL, victim, NULL);
    }
    pthread_join(holder_thread, NULL);
    return 0;
}
