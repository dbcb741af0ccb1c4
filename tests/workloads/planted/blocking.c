/* Scenarios that block without a lock. */
#include "planted.h"

#include <sys/wait.h>

/* sleeper: exactly 100 * SECONDS sleeps of 10 ms */
FRAME static void sleep_ten_ms(Thread *t) {
    TIMED(&t->sleep, nap(10 * MS));
}

FRAME static void sleeper_loop(Thread *t) {
    for (long n = seconds * 100 + .5; n > 0 && !stop; n--)
        sleep_ten_ms(t);
}

void sleeper(void) {
    Thread *t = spawn("pl-sleeper", "subject", sleeper_loop);
    ready();
    join_all();
    note("\"cause\":\"none\",\"sleeps\":%lld,\"fn\":\"sleep_ten_ms\"", (long long)t->sleep.n);
}

/* fsync: D state that is disk I/O, beside D state that is not (vfork) */
FRAME static void journal_commit(Thread *t, int fd) {
    TIMED(&t->wait, fsync(fd));
}

FRAME static void journal_loop(Thread *t) {
    static char block[65536];
    char path[] = "planted-journal-XXXXXX"; /* in the working directory, which must be on a disk */
    int fd = mkstemp(path);
    if (fd < 0)
        die(EXIT_UNAVAILABLE, "mkstemp");
    unlink(path);
    for (long i = 0; !stop; i++) {
        if (pwrite(fd, block, sizeof block, i % 256 * sizeof block) < 0)
            die(1, "pwrite");
        journal_commit(t, fd);
    }
    close(fd);
}

FRAME static void spawn_slow_child(Thread *t) {
    int64_t t0 = now();
    pid_t child = vfork();
    if (child == 0) {
        nap(25 * MS);
        _exit(0);
    }
    record(&t->wait, now() - t0);
    if (child > 0)
        waitpid(child, NULL, 0);
}

FRAME static void vfork_loop(Thread *t) {
    while (!stop) {
        spawn_slow_child(t);
        TIMED(&t->sleep, nap(75 * MS));
    }
}

void disk(void) {
    spawn("pl-journal", "victim", journal_loop);
    spawn("pl-vforker", "decoy", vfork_loop);
    main_waits_for_deadline();
    join_all();
    note("\"cause\":\"disk_io\",\"victim_fn\":\"journal_commit\",\"d_state_but_not_io\":\"spawn_"
         "slow_child\"");
}
