// The incident's own cgroup, and scratch files.
#include "native.h"
#include <string.h>
#include <sys/stat.h>

static char cgroup_path[128];

void make_cgroup(const char *parent) {
    snprintf(cgroup_path, sizeof cgroup_path, "%s/incidents-%d", parent, getpid());
    if (mkdir(cgroup_path, 0755))
        die(cgroup_path);
}

bool has_cgroup(void) {
    return cgroup_path[0] != '\0';
}

void write_cgroup_file(const char *name, const char *text) {
    char path[256];
    snprintf(path, sizeof path, "%s/%s", cgroup_path, name);
    int file = open(path, O_WRONLY);
    if (file < 0 || write(file, text, strlen(text)) < 0)
        perror(path);
    close(file);
}

void remove_cgroup(void) {
    if (has_cgroup() && rmdir(cgroup_path))
        perror(cgroup_path);
}

int open_scratch_file(void) {
    const char *directory = getenv("TMPDIR");
    int file = open(directory ? directory : "/var/tmp", O_TMPFILE | O_RDWR, 0600);
    if (file < 0)
        die("scratch file");
    return file;
}
