// broker SECONDS
//
// A message broker with one thread, which polls its publisher and writes each message to every
// subscriber. The process "archiver" reads only four times a second, so the broker blocks in
// fan_out.
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>
#include <vector>

static char message[8192];

// Returns a socket to a new process, which runs `body` on the other end until the broker is gone.
static int start_client(const char *name, bool (*body)(int)) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
        exit(1);
    if (fork() == 0) {
        prctl(PR_SET_NAME, name);
        close(ends[0]);
        while (body(ends[1])) {
        }
        _exit(0);
    }
    close(ends[1]);
    return ends[0];
}

static bool publish(int socket) {
    usleep(4000);
    return write(socket, message, sizeof message) > 0;
}

static bool read_at_once(int socket) {
    static char buffer[1 << 20];
    return read(socket, buffer, sizeof buffer) > 0;
}

static bool read_now_and_then(int socket) {
    usleep(250000);
    return read_at_once(socket);
}

__attribute__((noipa)) void fan_out(const std::vector<int> &subscribers, ssize_t length) {
    for (int subscriber : subscribers) {
        if (write(subscriber, message, length) < 0)
            exit(1);
    }
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: broker SECONDS\n");
        return 2;
    }
    std::vector subscribers = {start_client("dashboard", read_at_once),
                               start_client("archiver", read_now_and_then)};
    pollfd publisher = {start_client("publisher", publish), POLLIN, 0};
    printf("ready %d\n", getpid());
    fflush(stdout);

    time_t end = time(nullptr) + atoi(argv[1]) + 1;
    while (time(nullptr) < end && poll(&publisher, 1, -1) > 0)
        fan_out(subscribers, read(publisher.fd, message, sizeof message));
}
