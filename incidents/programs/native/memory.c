// Incidents in which a service waits for the kernel's management of its memory.
#include "native.h"

// smaps: the process "mem-agent" reads the service's smaps_rollup, in collect_memory_stats. The
// kernel walks the page tables of 2 GiB under the service's mmap_lock, and each mmap and munmap in
// map_request_buffer waits for that.

static FRAME void map_request_buffer(void) {
    const size_t size = 65536;
    char *buffer = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    buffer[0] = 1;
    munmap(buffer, size);
}

static FRAME void collect_memory_stats(void) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/smaps_rollup", service_pid);
    int file = open(path, O_RDONLY);
    char text[4096];
    while (read(file, text, sizeof text) > 0) {
    }
    close(file);
}

static void grow_heap(long bytes) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;
    if (mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED)
        die("mmap");
}

static void smaps_service(void) {
    grow_heap(2048 * MIB);
    start_workers(3, map_request_buffer, 1000);
    board->ready = 1;
}

static void smaps_agent(void) {
    for (;;) {
        collect_memory_stats();
        usleep(20000);
    }
}

void stage_smaps(void) {
    serve(smaps_service);
    start_neighbour("mem-agent", smaps_agent);
}

// thrash: the cgroup's limit of 24 MiB is below the index of 96 MiB that the service maps, so
// lookup_key faults the same pages in again and again. The disk is fine.

#define INDEX_MIB 96

static char *index_map;

static FRAME void lookup_key(void) {
    sink += index_map[random() % (INDEX_MIB * MIB)];
}

static void thrash_service(void) {
    static char block[MIB] = {1};
    write_cgroup_file("cgroup.procs", "0");
    int file = open_scratch_file();
    for (int written_mib = 1; written_mib <= INDEX_MIB; written_mib++) {
        sink += write(file, block, MIB);
        // Dirty pages must stay well below the limit.
        if (written_mib % 4 == 0)
            fdatasync(file);
    }
    index_map = mmap(NULL, INDEX_MIB * MIB, PROT_READ, MAP_SHARED, file, 0);
    madvise(index_map, INDEX_MIB * MIB, MADV_RANDOM);
    start_workers(2, lookup_key, 0);
    board->ready = 1;
}

void stage_thrash(void) {
    bool is_version_1 = access("/sys/fs/cgroup/memory", F_OK) == 0;
    make_cgroup(is_version_1 ? "/sys/fs/cgroup/memory" : "/sys/fs/cgroup");
    write_cgroup_file(is_version_1 ? "memory.limit_in_bytes" : "memory.max", "24M");
    serve(thrash_service);
}
