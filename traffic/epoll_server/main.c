/* SPDX-License-Identifier: MIT */
/* One epoll-style server, built on either of Pillion's APIs, to show what mTCP's costs. */
#include <errno.h>
#include <getopt.h>
#include <stdio.h>

#include "../message.h"
#include "api.h"

static const char usage[] =
    "--dev IF --file FILE [--port 80] [--xdp native|generic]\n"
    "Answers every HTTP request on IPv4 with FILE (at most 1024 bytes), from an event loop.\n"
    "It takes one request a read.\n";

struct options {
    const char *device;
    const char *file;
    const char *xdp_mode;
    uint16_t port;
};

struct responses {
    struct message keep_alive;
    struct message closing;
};

static struct options parse_options(int argc, char **argv)
{
    static const struct option known[] = {
        {"dev", required_argument, NULL, 'd'},  {"file", required_argument, NULL, 'f'},
        {"port", required_argument, NULL, 'p'}, {"xdp", required_argument, NULL, 'x'},
        {"help", no_argument, NULL, 'h'},       {0},
    };
    struct options options = {.port = 80};

    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        if (option == 'd')
            options.device = optarg;
        else if (option == 'f')
            options.file = optarg;
        else if (option == 'p')
            options.port = parse_integer("--port", optarg, 1, UINT16_MAX);
        else if (option == 'x')
            options.xdp_mode = optarg;
        else
            exit_with_usage(option, usage);
    }
    if (!options.device || !options.file || optind != argc)
        exit_with_usage('?', usage);
    return options;
}

static void answer(int socket, const struct responses *responses)
{
    char request[MESSAGE_LIMIT];
    ssize_t size = api_receive(socket, request, sizeof(request));
    if (size == -EAGAIN)
        return;
    enum request_kind kind = size > 0 ? message_classify_request(request, size) : REQUEST_CLOSE;
    if (kind == REQUEST_UNFINISHED)
        return;

    const struct message *response =
        kind == REQUEST_CLOSE ? &responses->closing : &responses->keep_alive;
    bool is_sent = size > 0 &&
                   api_send(socket, response->bytes, response->length) == (ssize_t)response->length;
    if (!is_sent || kind == REQUEST_CLOSE)
        api_close(socket);
}

static void serve(int listener, const struct responses *responses)
{
    while (!stop_requested()) {
        int count = api_wait();
        for (int i = 0; i < count; i++) {
            int socket = api_ready_socket(i);
            if (socket != listener)
                answer(socket, responses);
            else
                while (api_accept(listener) >= 0)
                    continue;
        }
    }
}

int main(int argc, char **argv)
{
    struct options options = parse_options(argc, argv);
    struct responses responses;
    struct message body;

    message_read_body(&body, options.file);
    message_build_response(&responses.keep_alive, &body, false);
    message_build_response(&responses.closing, &body, true);

    int listener = api_open(options.device, options.xdp_mode, options.port);
    catch_stop_signals();
    fprintf(stderr, "listening on port %u\n", options.port);
    serve(listener, &responses);
    api_stop();
    return 0;
}
