/* Sleeps under names that would break folded text, XML or a terminal: ten times each for 10 ms in
 * `hash<[u8; 32]>` and for 20 ms in `worker 2`. Build it with -g0, so that the symbols name them.
 * It prints "held", and begins when stdin gives a byte or ends. */
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

void hash(void) __asm__("\"hash<[u8; 32]>\"");
void worker(void) __asm__("\"worker 2\"");
void serve(void) __asm__("\"</text><script>&\"");

__attribute__((noipa)) void hash(void) {
    usleep(10000);
    __asm__ volatile("");
}

__attribute__((noipa)) void worker(void) {
    usleep(20000);
    __asm__ volatile("");
}

__attribute__((noipa)) void serve(void) {
    for (int round = 0; round < 10; round++) {
        hash();
        worker();
    }
    __asm__ volatile("");
}

int main(void) {
    prctl(PR_SET_NAME, "#<a;\033[2J\n\xff 7");
    fputs("held\n", stderr);
    getchar();
    fputs("ready\n", stderr);
    serve();
    return 0;
}
