/* Waits for a line of input, and then runs the program that its arguments name in its own place.
 * Only the log of the CPU on which that happens tells of the new program. */
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    alarm(300);
    fputs("held\n", stderr);
    if (argc < 2 || getchar() == EOF)
        return 2;
    execv(argv[1], argv + 1);
    return 1;
}
