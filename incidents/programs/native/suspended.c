// Incidents in which the kernel suspends a service on behalf of another process.
#include "native.h"

static FRAME void tick(void) {
    usleep(1000);
    handle_request();
}

// Nothing in this service is at fault.
static void ticking_service(void) {
    if (has_cgroup())
        write_cgroup_file("cgroup.procs", "0");
    start_workers(2, tick, 0);
    board->ready = 1;
}

// freeze2: the process "manager" freezes the service's cgroup, of version 2, for 150 ms of each
// 300, in update_container.

static FRAME void update_container(void) {
    write_cgroup_file("cgroup.freeze", "1");
    usleep(150000);
    write_cgroup_file("cgroup.freeze", "0");
}

static void freezing_manager(void) {
    for (;;) {
        update_container();
        usleep(150000);
    }
}

void stage_freeze2(void) {
    bool has_both_versions = access("/sys/fs/cgroup/unified", F_OK) == 0;
    make_cgroup(has_both_versions ? "/sys/fs/cgroup/unified" : "/sys/fs/cgroup");
    serve(ticking_service);
    start_neighbour("manager", freezing_manager);
}

// sigstop: the process "manager" does the same with SIGSTOP and SIGCONT, in limit_cpu.

static FRAME void limit_cpu(void) {
    kill(service_pid, SIGSTOP);
    usleep(150000);
    kill(service_pid, SIGCONT);
}

static void stopping_manager(void) {
    for (;;) {
        limit_cpu();
        usleep(150000);
    }
}

void stage_sigstop(void) {
    serve(ticking_service);
    start_neighbour("manager", stopping_manager);
}

// vfork: the event loop starts helpers with vfork, in launch_helper, and stays suspended while the
// child is in prepare_child.

static FRAME void prepare_child(void) {
    usleep(60000);
}

static FRAME void launch_helper(void) {
    pid_t pid = vfork();
    if (pid == 0) {
        prepare_child();
        _exit(0);
    }
    waitpid(pid, NULL, 0);
}

static void vfork_service(void) {
    start_threads("event-loop", 1, launch_helper, 40000, TIMED_AS_REQUEST);
    board->ready = 1;
}

void stage_vfork(void) {
    serve(vfork_service);
}
