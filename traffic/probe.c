/* SPDX-License-Identifier: MIT */
/*
 * The lone-request probe: an ordinary client on a kernel socket. It pauses before each request,
 * so the round trip includes whatever the server needs to wake up.
 */
#include <errno.h>
#include <getopt.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "message.h"

enum {
    REQUEST_LIMIT = 100000,
    WARM_UP_REQUESTS = 5,
    PATIENCE_SECONDS = 2
};

static const char usage[] =
    "--expect FILE [-n 500] [--pause 0.002] http://IPV4[:PORT]/PATH\n"
    "Times -n requests on one connection, each after a pause of so many seconds, checks every\n"
    "response against FILE (at most 1024 bytes), and prints one JSON object.\n";

struct options {
    const char *expected_file;
    size_t requests;
    uint64_t pause_ns;
    struct url url;
};

struct probe {
    int fd;
    struct message request;
    struct response_checker checker;
};

static int connect_to(const struct url *url)
{
    const struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    const int on = 1;
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) < 0 ||
        connect(fd, (const struct sockaddr *)&url->server, sizeof(url->server)) < 0)
        fail("cannot connect to %s: %s; check that a server runs there", url->authority,
             strerror(errno == EINPROGRESS ? ETIMEDOUT : errno));
    return fd;
}

static void receive_response(struct probe *probe)
{
    enum response_verdict verdict = RESPONSE_UNFINISHED;
    struct message partial;
    char piece[MESSAGE_LIMIT];

    partial.length = 0;
    while (verdict == RESPONSE_UNFINISHED) {
        ssize_t length = recv(probe->fd, piece, sizeof(piece), 0);

        if (length == 0)
            fail("the server closed the connection; it must allow keep-alive");
        if (length < 0)
            fail("no response: %s", strerror(errno == EAGAIN ? ETIMEDOUT : errno));
        verdict = message_check_response(&probe->checker, &partial, piece, length);
    }
    if (verdict == RESPONSE_BAD_HEAD)
        fail("the response is not a 200 with a Content-Length; check the URL");
    if (verdict == RESPONSE_WRONG_BODY)
        fail("the response has the wrong body");
}

static uint64_t time_request_after(struct probe *probe, uint64_t pause_ns)
{
    const struct timespec pause = {.tv_sec = (time_t)(pause_ns / NS_PER_SECOND),
                                   .tv_nsec = (long)(pause_ns % NS_PER_SECOND)};

    if (pause_ns > 0)
        nanosleep(&pause, NULL);

    uint64_t start = now_ns();

    if (send(probe->fd, probe->request.bytes, probe->request.length, MSG_NOSIGNAL) !=
        (ssize_t)probe->request.length)
        fail("cannot send a request: %s", strerror(errno));
    receive_response(probe);
    return now_ns() - start;
}

static int compare_times(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;

    return (a > b) - (a < b);
}

/* By nearest rank. */
static double percentile_us(const uint64_t *sorted_ns, size_t count, size_t percent)
{
    size_t rank = (count * percent + 99) / 100;

    return (double)sorted_ns[rank - 1] / NS_PER_US;
}

static struct options parse_options(int argc, char **argv)
{
    static const struct option known[] = {
        {"expect", required_argument, NULL, 'e'},
        {"pause", required_argument, NULL, 'p'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct options options = {.requests = 500, .pause_ns = 2 * NS_PER_MS};

    for (int option; (option = getopt_long(argc, argv, "n:h", known, NULL)) != -1;) {
        if (option == 'e')
            options.expected_file = optarg;
        else if (option == 'n')
            options.requests = parse_integer("-n", optarg, 1, REQUEST_LIMIT);
        else if (option == 'p')
            options.pause_ns = parse_seconds_as_ns("--pause", optarg);
        else
            exit_with_usage(option, usage);
    }
    if (!options.expected_file || optind != argc - 1)
        exit_with_usage('?', usage);
    options.url = parse_url(argv[optind]);
    return options;
}

int main(int argc, char **argv)
{
    static struct probe probe;
    static uint64_t times_ns[REQUEST_LIMIT];
    struct options options = parse_options(argc, argv);

    message_read_body(&probe.checker.body, options.expected_file);
    message_build_request(&probe.request, &options.url, false);
    probe.fd = connect_to(&options.url);

    for (int i = 0; i < WARM_UP_REQUESTS; i++)
        time_request_after(&probe, 0);
    for (size_t i = 0; i < options.requests; i++)
        times_ns[i] = time_request_after(&probe, options.pause_ns);
    close(probe.fd);

    qsort(times_ns, options.requests, sizeof(times_ns[0]), compare_times);
    printf("{\"requests\": %zu, \"median_us\": %.2f, \"p99_us\": %.2f}\n", options.requests,
           percentile_us(times_ns, options.requests, 50),
           percentile_us(times_ns, options.requests, 99));
    return 0;
}
