/* One busy thread under a quota of 20 ms per 100 ms, in a cgroup that is made and removed here. */
#include "planted.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

static int unified; /* cgroup v2 */
static char *home, *limited;

static char *join_path(const char *directory, const char *rest) {
    char *path;
    if (asprintf(&path, "%s/%s", directory, rest) < 0)
        die(1, "asprintf");
    return path;
}

static int write_text(const char *directory, const char *file, const char *text) {
    int fd = open(join_path(directory, file), O_WRONLY);
    int written = fd >= 0 && dprintf(fd, "%s", text) > 0;
    close(fd);
    return written;
}

/* v1 moves the calling thread, v2 its whole process. */
static int move_to(const char *cgroup) {
    return write_text(cgroup, unified ? "cgroup.procs" : "tasks", "0");
}

static char *own_cgroup(const char *mount) {
    char line[PATH_MAX];
    FILE *file = fopen("/proc/self/cgroup", "r");
    while (file && fgets(line, sizeof line, file)) {
        line[strcspn(line, "\n")] = 0;
        if (unified ? !strncmp(line, "0::", 3) : strstr(line, ":cpu:") || strstr(line, ":cpu,")) {
            const char *below = strchr(line, '/') + 1;
            fclose(file);
            return *below ? join_path(mount, below) : strdup(mount);
        }
    }
    die(EXIT_UNAVAILABLE, "no cpu controller");
}

static int set_quota(void) {
    if (unified)
        return write_text(limited, "cpu.max", "20000 100000");
    return write_text(limited, "cpu.cfs_period_us", "100000") &&
           write_text(limited, "cpu.cfs_quota_us", "20000");
}

FRAME static void quota_limited_work(Thread *t) {
    if (!move_to(limited)) {
        perror("join cgroup");
        return;
    }
    for (int64_t last = now(), at; !stop; last = at) {
        SPIN(10000);
        if ((at = now()) - last > 20 * MS)
            record(&t->wait, at - last); /* stalls seen from inside */
    }
    move_to(home);
}

void throttle(void) {
    unified = !access("/sys/fs/cgroup/cgroup.controllers", F_OK);
    const char *mount = unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
    char name[32];
    snprintf(name, sizeof name, "planted-%d", getpid());
    home = own_cgroup(mount);
    /* In v2 only the root may hold both processes and children with controllers. */
    limited = join_path(unified ? mount : home, name);
    if (mkdir(limited, 0755))
        die(EXIT_UNAVAILABLE, limited);
    if (!set_quota()) {
        rmdir(limited);
        die(EXIT_UNAVAILABLE, "set quota");
    }
    spawn("pl-throttled", "victim", quota_limited_work);
    main_waits_for_deadline();
    join_all();
    const char *stat = join_path(limited, "cpu.stat");
    long long throttled_ns = unified ? field_in_file(stat, "throttled_usec") * 1000
                                     : field_in_file(stat, "throttled_time");
    note("\"cause\":\"cpu_quota\",\"cgroup\":\"%s\",\"quota_us\":20000,\"period_us\":100000,"
         "\"nr_periods\":%lld,\"nr_throttled\":%lld,\"throttled_ns\":%lld",
         limited, field_in_file(stat, "nr_periods"), field_in_file(stat, "nr_throttled"),
         throttled_ns);
    if (rmdir(limited))
        perror(limited);
}
