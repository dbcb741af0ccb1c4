/* Collects and prints what really happened, by the scenario's clocks and the kernel's counters. */
#include "planted.h"

#include <stdarg.h>

static char notes[4096];

void note(const char *fmt, ...) {
    size_t n = strlen(notes);
    va_list ap;
    va_start(ap, fmt);
    vsnprintf(notes + n, sizeof notes - n, fmt, ap);
    va_end(ap);
}

long long field_in_file(const char *path, const char *key) {
    char line[256];
    long long v = -1;
    FILE *f = fopen(path, "r");
    while (f && fgets(line, sizeof line, f))
        if (!strncmp(line, key, strlen(key)))
            v = atoll(line + strlen(key));
    if (f)
        fclose(f);
    return v;
}

void read_kernel_truth(Thread *t) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/schedstat", t->tid);
    FILE *f = fopen(path, "r");
    if (!f || fscanf(f, "%lld %lld %lld", &t->run_ns, &t->runq_ns, &t->slices) != 3)
        t->run_ns = t->runq_ns = t->slices = -1;
    if (f)
        fclose(f);
    t->wall_ns = now() - t->born;
    snprintf(path, sizeof path, "/proc/self/task/%d/status", t->tid);
    t->voluntary = field_in_file(path, "voluntary_ctxt_switches:");
    t->involuntary = field_in_file(path, "nonvoluntary_ctxt_switches:");
}

static void print_stat(const char *name, Stat s) {
    if (s.n)
        printf(",\"%s\":{\"n\":%lld,\"total_ns\":%lld,\"max_ns\":%lld}", name, (long long)s.n,
               (long long)s.total, (long long)s.max);
}

void print_truth(const char *scenario, int64_t start) {
    printf("{\"scenario\":\"%s\",\"pid\":%d,\"start_ns\":%lld,\"end_ns\":%lld,\"truth\":{%s},"
           "\"threads\":[",
           scenario, getpid(), (long long)start, (long long)now(), notes);
    for (Thread *t = threads; t < threads + thread_count; t++) {
        printf("%s{\"name\":\"%s\",\"tid\":%d,\"role\":\"%s\",\"nice\":%d,\"wall_ns\":%lld,\"run_"
               "ns\":%lld,\"runq_ns\":%lld,"
               "\"slices\":%lld,\"voluntary\":%lld,\"involuntary\":%lld",
               t == threads ? "" : ",", t->name, t->tid, t->role, t->nice, (long long)t->wall_ns,
               t->run_ns, t->runq_ns, t->slices, t->voluntary, t->involuntary);
        print_stat("wait", t->wait);
        print_stat("sleep", t->sleep);
        print_stat("hold", t->hold);
        if (t->behind_holder_ns)
            printf(",\"behind_holder_ns\":%lld", (long long)t->behind_holder_ns);
        putchar('}');
    }
    puts("]}");
    fflush(stdout);
}
