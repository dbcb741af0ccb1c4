/* Sleeps for argv[1] milliseconds, in a function that -DNAP=name names. Also builds as a library.
 */
#include <stdlib.h>
#include <unistd.h>

#ifndef NAP
#define NAP take_nap
#endif

static __attribute__((noipa)) void NAP(int milliseconds) {
    usleep(milliseconds * 1000);
    __asm__ volatile("");
}

int nap_in_library(int milliseconds) {
    NAP(milliseconds);
    return 0;
}

int main(int argc, char **argv) {
    NAP(argc > 1 ? atoi(argv[1]) : 0);
    return 0;
}
