// Incidents in which a service waits on a pipe or a socket.
#include "native.h"
#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>

// logpipe: the log goes to a pipe whose reader, the process "log-shipper", is slow in ship_batch.
// One worker blocks in log_request with the stream's lock, and the rest queue behind it.

enum { READ_END, WRITE_END };
static int log_pipe[2];
static FILE *log_stream;

static FRAME void log_request(void) {
    fprintf(log_stream, "%0400ld\n", now());
}

static FRAME void ship_batch(void) {
    usleep(40000);
}

static void log_service(void) {
    log_stream = fdopen(log_pipe[WRITE_END], "w");
    setlinebuf(log_stream);
    start_workers(4, log_request, 500);
    board->ready = 1;
}

static void slow_shipper(void) {
    char text[4096];
    while (read(log_pipe[READ_END], text, sizeof text) > 0)
        ship_batch();
}

static void log_through(void (*shipper)(void)) {
    if (pipe(log_pipe))
        die("pipe");
    start_neighbour("log-shipper", shipper);
    serve(log_service);
}

void stage_logpipe(void) {
    log_through(slow_shipper);
}

// logstuck: the same, but the reader has stopped for good, in wait_for_log_server.

static FRAME void wait_for_log_server(void) {
    pause();
}

void stage_logstuck(void) {
    log_through(wait_for_log_server);
}

// nagle: send_query writes a header and a body apart, without TCP_NODELAY. The body waits for an
// acknowledgement that the other end's kernel delays by 40 ms. The process "backend" is innocent.

#define FIRST_PORT 24000
#define LAST_PORT 24999

static int listener;
static int connection;
static struct sockaddr_in address;

static FRAME void send_query(void) {
    sink += write(connection, "head", 4);
    sink += write(connection, "body", 4);
}

static FRAME void read_reply(void) {
    char reply[4];
    sink += recv(connection, reply, sizeof reply, MSG_WAITALL);
}

static FRAME void query_backend(void) {
    send_query();
    read_reply();
}

static FRAME void answer_queries(void) {
    int client = accept(listener, NULL, NULL);
    char query[8];
    while (recv(client, query, sizeof query, MSG_WAITALL) == sizeof query)
        sink += write(client, "okay", 4);
}

static void nagle_service(void) {
    connection = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(connection, (struct sockaddr *)&address, sizeof address))
        die("connect");
    start_workers(1, query_backend, 0);
    board->ready = 1;
}

static void listen_on_free_port(void) {
    listener = socket(AF_INET, SOCK_STREAM, 0);
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    for (int port = FIRST_PORT; port <= LAST_PORT; port++) {
        address.sin_port = htons(port);
        if (bind(listener, (struct sockaddr *)&address, sizeof address) == 0) {
            listen(listener, 1);
            return;
        }
    }
    die("bind");
}

void stage_nagle(void) {
    listen_on_free_port();
    start_neighbour("backend", answer_queries);
    serve(nagle_service);
}
