/* SPDX-License-Identifier: MIT */
/*
 * The floor: the cost of the wire alone. It answers SYN, request and FIN with canned segments and
 * remembers nothing, since each segment names the sequence numbers that its answer needs. It
 * never retransmits; a client's retransmission draws the same answer again.
 */
#include <arpa/inet.h>
#include <getopt.h>
#include <stdio.h>

#include "channel.h"

/* Under load the next frame comes sooner than a sleep would end, and waking costs the sender. */
#define SPIN_NS (200 * NS_PER_US)

enum {
    SLEEP_MS = 500
};

static const char usage[] =
    "--dev IF --file FILE [--port 80] [--xdp native|generic] [--drop-udp]\n"
    "Answers every HTTP request on IPv4 with FILE (at most 1024 bytes), keeping no state.\n"
    "It serves the first queue only, and takes one request a segment.\n";

struct options {
    const char *device;
    const char *file;
    uint16_t port;
    uint32_t mode;
    bool drop_udp;
};

struct floor {
    struct channel channel;
    struct canned_payload keep_alive_response;
    struct canned_payload closing_response;
    uint32_t clock_ms;
};

/*
 * The first sequence number is odd and every response has an even length. So the client's
 * acknowledgement is odd exactly when it covers our FIN, and no state is needed to tell.
 */
static uint32_t initial_sequence(const struct segment *syn)
{
    return syn->sequence | 1;
}

static bool acknowledges_our_fin(const struct segment *segment)
{
    return segment->acknowledgement & 1;
}

static const struct canned_payload *response_to(const struct floor *floor,
                                                enum request_kind request)
{
    if (request == REQUEST_UNFINISHED)
        return NULL;
    return request == REQUEST_CLOSE ? &floor->closing_response : &floor->keep_alive_response;
}

static void answer(void *context, const struct received_segment *segment)
{
    struct floor *floor = context;
    const struct segment *in = &segment->header;
    bool syn = in->flags & TH_SYN;
    bool fin = in->flags & TH_FIN;

    if ((in->flags & TH_RST) || !(syn || fin || segment->length))
        return;

    enum request_kind request =
        syn ? REQUEST_UNFINISHED : message_classify_request(segment->payload, segment->length);
    struct segment out = {
        .source = in->destination,
        .destination = in->source,
        .sequence = syn ? initial_sequence(in) : in->acknowledgement,
        .acknowledgement = in->sequence + (syn ? 1 : segment->length + fin),
        .flags = TH_ACK | (syn ? TH_SYN : 0) | (request != REQUEST_UNFINISHED ? TH_PUSH : 0),
        .has_timestamp = in->has_timestamp,
        .timestamp = floor->clock_ms,
        .timestamp_echo = in->timestamp,
    };

    if (request == REQUEST_CLOSE || (fin && !acknowledges_our_fin(in)))
        out.flags |= TH_FIN;
    channel_send(&floor->channel, &out, response_to(floor, request));
}

static void serve(struct floor *floor)
{
    uint64_t last_work = 0;

    while (!stop_requested()) {
        uint64_t now = now_ns();

        if (channel_backlog(&floor->channel)) {
            floor->clock_ms = now / NS_PER_MS;
            channel_receive(&floor->channel, answer, floor);
            channel_flush(&floor->channel);
            last_work = now_ns();
        } else if (now - last_work > SPIN_NS) {
            channel_flush(&floor->channel);
            channel_wait(&floor->channel, SLEEP_MS);
        } else {
            spin_pause();
        }
    }
}

static struct options parse_options(int argc, char **argv)
{
    static const struct option known[] = {
        {"dev", required_argument, NULL, 'i'},
        {"file", required_argument, NULL, 'f'},
        {"port", required_argument, NULL, 'p'},
        {"xdp", required_argument, NULL, 'x'},
        {"drop-udp", no_argument, NULL, 'u'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct options options = {.port = 80, .mode = channel_parse_mode("native")};

    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        if (option == 'i')
            options.device = optarg;
        else if (option == 'f')
            options.file = optarg;
        else if (option == 'p')
            options.port = parse_integer("--port", optarg, 1, UINT16_MAX);
        else if (option == 'x')
            options.mode = channel_parse_mode(optarg);
        else if (option == 'u')
            options.drop_udp = true;
        else
            exit_with_usage(option, usage);
    }
    if (!options.device || !options.file || optind != argc)
        exit_with_usage('?', usage);
    return options;
}

int main(int argc, char **argv)
{
    static struct floor floor;
    struct options options = parse_options(argc, argv);
    struct message body;

    message_read_body(&body, options.file);
    message_build_response(&floor.keep_alive_response.message, &body, false);
    message_build_response(&floor.closing_response.message, &body, true);
    segment_can_payload(&floor.keep_alive_response);
    segment_can_payload(&floor.closing_response);

    catch_stop_signals();
    channel_open(
        &floor.channel, options.device, options.mode,
        (struct channel_filter){.service_port = htons(options.port), .drop_udp = options.drop_udp});
    fprintf(stderr, "listening on %s port %u\n", options.device, options.port);
    serve(&floor);
    channel_close(&floor.channel);
    return 0;
}
