// futex2 CALL: the main thread sleeps 20 ms at a time under a home-made lock, and three threads
// wait for it. CALL is how they wait: 0 for futex, 1 for futex_wait (Linux 6.7), 2 for futex_waitv.
#define _GNU_SOURCE
#include <linux/futex.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

// Older headers lack these.
#define SYSCALL_FUTEX_WAITV 449
#define SYSCALL_FUTEX_WAIT 455
#define PRIVATE_32_BIT_WORD (FUTEX_PRIVATE_FLAG | 2)

struct waitv_entry {
    uint64_t expected;
    uint64_t address;
    uint32_t flags;
    uint32_t reserved;
};

enum wait_call { CALL_FUTEX, CALL_FUTEX_WAIT, CALL_FUTEX_WAITV };
enum lock_state { FREE, HELD, CONTENDED };

atomic_int word;
enum wait_call wait_call;

static void lock(void) {
    int expected = FREE;
    if (atomic_compare_exchange_strong(&word, &expected, HELD))
        return;
    while (atomic_exchange(&word, CONTENDED) != FREE) {
        if (wait_call == CALL_FUTEX) {
            syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, CONTENDED, NULL);
        } else if (wait_call == CALL_FUTEX_WAIT) {
            syscall(SYSCALL_FUTEX_WAIT, &word, (long)CONTENDED, (long)FUTEX_BITSET_MATCH_ANY,
                    PRIVATE_32_BIT_WORD, NULL, 0);
        } else {
            struct waitv_entry entry = {
                .expected = CONTENDED,
                .address = (uintptr_t)&word,
                .flags = PRIVATE_32_BIT_WORD,
            };
            syscall(SYSCALL_FUTEX_WAITV, &entry, 1, 0, NULL, 0);
        }
    }
}

static void unlock(void) {
    if (atomic_exchange(&word, FREE) == CONTENDED)
        syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1);
}

static void *victim(void *unused) {
    for (;;) {
        lock();
        unlock();
        usleep(2000);
    }
    return NULL;
}

int main(int argc, char **argv) {
    wait_call = argc > 1 ? atoi(argv[1]) : CALL_FUTEX;
    for (int i = 0; i < 3; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, victim, NULL);
    }
    for (int i = 0; i < 40; i++) {
        lock();
        usleep(20000);
        unlock();
        usleep(5000);
    }
    return 0;
}
