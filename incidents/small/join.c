// A healthy program whose main thread only waits, in pthread_join, for a worker that mostly sleeps.
#include <pthread.h>
#include <unistd.h>

static void *worker(void *unused) {
    for (int i = 0; i < 150; i++)
        usleep(10000);
    return NULL;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, worker, NULL);
    pthread_join(thread, NULL);
    return 0;
}
