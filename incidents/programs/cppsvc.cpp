// cppsvc SCENARIO SECONDS. Four producers feed a bounded queue, made of a mutex and two condition
// variables. It is built with -O2 and without -g.
//
// healthy  The consumer keeps up, and is mostly idle.
// queue    write_batch takes 10 ms an item, so the queue is full. The threads "ingest-*" wait in
//          enqueue for the thread "writer".
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <pthread.h>
#include <string>
#include <thread>
#include <unistd.h>

// A function with this attribute keeps its name in a stack.
#define FRAME __attribute__((noipa))

std::mutex queue_mutex;
std::condition_variable not_full;
std::condition_variable not_empty;
static int depth;
static bool writer_is_slow;
static std::atomic<long> items;
static std::atomic<long> waited_us;

FRAME void enqueue() {
    std::unique_lock lock(queue_mutex);
    not_full.wait(lock, [] { return depth < 16; });
    depth++;
    lock.unlock();
    not_empty.notify_one();
}

FRAME void dequeue() {
    std::unique_lock lock(queue_mutex);
    not_empty.wait(lock, [] { return depth > 0; });
    depth--;
    lock.unlock();
    not_full.notify_one();
}

FRAME void write_batch() {
    if (writer_is_slow)
        usleep(10000);
    items++;
}

int main(int argc, char **argv) {
    std::string scenario = argc == 3 ? argv[1] : "";
    if (scenario != "healthy" && scenario != "queue") {
        fprintf(stderr, "usage: cppsvc healthy|queue SECONDS\n");
        return 2;
    }
    writer_is_slow = scenario == "queue";

    std::thread([] {
        pthread_setname_np(pthread_self(), "writer");
        for (;;) {
            dequeue();
            write_batch();
        }
    }).detach();
    for (int i = 0; i < 4; i++) {
        std::thread([i] {
            pthread_setname_np(pthread_self(), ("ingest-" + std::to_string(i)).c_str());
            for (;;) {
                usleep(5000);
                auto began = std::chrono::steady_clock::now();
                enqueue();
                auto waited = std::chrono::steady_clock::now() - began;
                waited_us += waited / std::chrono::microseconds(1);
            }
        }).detach();
    }

    usleep(500000);
    printf("ready %d\n", getpid());
    fflush(stdout);
    usleep(atof(argv[2]) * 1e6);
    printf("load enqueue n=%ld mean=%.2fms\n", items.load(), waited_us / 1e3 / items);
    fflush(stdout);
    _exit(0);
}
