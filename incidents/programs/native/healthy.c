// healthy has no fault. Any finding is a false alarm, unless the machine is busy.
#include "native.h"

static void plain_service(void) {
    start_workers(2, handle_request, 1000);
    board->ready = 1;
}

void stage_healthy(void) {
    serve(plain_service);
}
