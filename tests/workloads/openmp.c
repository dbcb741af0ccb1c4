/* Three threads meet at OpenMP's barriers, and each is the last in turn. It needs -fopenmp. */
#include <unistd.h>

#define THREADS 3

int main(void) {
    for (int round = 0; round < 30; round++) {
#pragma omp parallel for num_threads(THREADS) schedule(static, 1)
        for (int thread = 0; thread < THREADS; thread++)
            usleep(thread == round % THREADS ? 10000 : 1000);
        usleep(4000);
    }
    return 0;
}
