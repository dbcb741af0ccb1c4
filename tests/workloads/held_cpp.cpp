// As held.c, with std::shared_mutex.
#include <chrono>
#include <iostream>
#include <mutex>
#include <pthread.h>
#include <semaphore.h>
#include <shared_mutex>
#include <thread>

std::shared_mutex catalogue_lock;
static sem_t is_held, was_taken;

[[gnu::noipa]] static void hold_too_long() {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
}

[[gnu::noipa]] static std::chrono::nanoseconds take() {
    auto start = std::chrono::steady_clock::now();
    std::unique_lock guard(catalogue_lock);
    return std::chrono::steady_clock::now() - start;
}

int main() {
    sem_init(&is_held, 0, 0);
    sem_init(&was_taken, 0, 0);
    pthread_setname_np(pthread_self(), "holder");
    std::cerr << "ready" << std::endl;
    std::cin.get();

    std::thread waiter([] {
        pthread_setname_np(pthread_self(), "waiter");
        std::chrono::nanoseconds waited{};
        for (int round = 0; round < 10; round++) {
            sem_wait(&is_held);
            waited += take();
            sem_post(&was_taken);
        }
        std::cout << waited.count() << std::endl;
    });
    for (int round = 0; round < 10; round++) {
        {
            std::unique_lock guard(catalogue_lock);
            sem_post(&is_held);
            hold_too_long();
        }
        sem_wait(&was_taken);
    }
    waiter.join();
}
