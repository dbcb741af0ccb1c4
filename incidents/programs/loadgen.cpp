// loadgen PORT SECONDS PATH:CONNECTIONS:THINK_MS... is an HTTP client for 127.0.0.1. Each
// connection thinks, asks, and waits for the answer, over and over. LOAD_FACTOR, if it is set,
// multiplies the connections.
//
// The services start it as a child. At the end it prints the latency that their users saw.
#include <algorithm>
#include <arpa/inet.h>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <deque>
#include <mutex>
#include <netinet/tcp.h>
#include <random>
#include <string>
#include <thread>
#include <unistd.h>
#include <vector>

using Clock = std::chrono::steady_clock;

struct Route {
    std::string path;
    int think_ms;
    std::vector<double> latencies_ms;
};

static std::mutex latencies_mutex;

// Reads one response, whose body is "ok". Returns false if the connection ends first.
static bool read_response(int connection) {
    const std::string ending = "\r\n\r\nok";
    std::string response;
    char buffer[4096];
    for (;;) {
        ssize_t length = read(connection, buffer, sizeof buffer);
        if (length <= 0)
            return false;
        response.append(buffer, length);
        if (response.size() > ending.size() &&
            response.compare(response.size() - ending.size(), ending.size(), ending) == 0)
            return true;
    }
}

static void client(int port, Route *route, int seed, Clock::time_point measure_from) {
    int connection = socket(AF_INET, SOCK_STREAM, 0);
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_port = htons(port);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    if (connect(connection, reinterpret_cast<sockaddr *>(&address), sizeof address)) {
        perror("loadgen: connect");
        return;
    }
    int enabled = 1;
    setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &enabled, sizeof enabled);

    std::string request = "GET " + route->path + " HTTP/1.1\r\nHost: localhost\r\n\r\n";
    std::mt19937 random(seed);
    for (;;) {
        // The time to think varies by a quarter either way.
        usleep(route->think_ms * (750 + random() % 500));
        auto began = Clock::now();
        if (write(connection, request.data(), request.size()) < 0 || !read_response(connection))
            return;
        std::lock_guard guard(latencies_mutex);
        std::chrono::duration<double, std::milli> latency = Clock::now() - began;
        if (began > measure_from)
            route->latencies_ms.push_back(latency.count());
    }
}

static void print_latency(Route &route) {
    std::vector<double> &sorted = route.latencies_ms;
    std::sort(sorted.begin(), sorted.end());
    size_t count = sorted.size();
    if (count == 0) {
        printf("load %s no responses\n", route.path.c_str());
        return;
    }
    printf("load %s n=%zu p50=%.1fms p99=%.1fms max=%.1fms\n", route.path.c_str(), count,
           sorted[count / 2], sorted[count * 99 / 100], sorted.back());
}

[[noreturn]] static void exit_with_usage() {
    fprintf(stderr, "usage: loadgen PORT SECONDS PATH:CONNECTIONS:THINK_MS...\n");
    _exit(2);
}

int main(int argc, char **argv) {
    if (argc < 4)
        exit_with_usage();
    int port = atoi(argv[1]);
    double seconds = atof(argv[2]);
    signal(SIGPIPE, SIG_IGN);

    // A deque keeps its items in place as it grows, so the clients can point to them.
    std::deque<Route> routes;
    int seed = 0;
    auto measure_from = Clock::now() + std::chrono::seconds(1);
    for (int argument = 3; argument < argc; argument++) {
        char path[99];
        int connections;
        int think_ms;
        if (sscanf(argv[argument], "%98[^:]:%d:%d", path, &connections, &think_ms) != 3)
            exit_with_usage();
        routes.push_back({path, think_ms, {}});
        if (const char *factor = getenv("LOAD_FACTOR"))
            connections *= atoi(factor);
        for (int i = 0; i < connections; i++)
            std::thread(client, port, &routes.back(), seed++, measure_from).detach();
    }

    usleep(seconds * 1e6);
    latencies_mutex.lock();
    for (Route &route : routes)
        print_latency(route);
    fflush(stdout);
    _exit(0);
}
