/* SPDX-License-Identifier: MIT */
/*
 * The flood. It sends by a packet socket, which leaves the interface's queue to an AF_XDP client,
 * and in bursts with a sleep between them, which leaves that client most of a shared CPU.
 */
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <netinet/ether.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "../program.h"
#include "frames.h"

enum {
    /* Well below a veth's ring of 256 frames, which the flood shares with real clients. */
    LONGEST_BURST = 32,
    BURSTS_A_SECOND = 5000,
    HIGHEST_RATE = 10000000,
    HIGHEST_COUNT = 1000000000,
    /* A flood that was kept from running makes up for no more time than this. */
    LONGEST_DEBT_MS = 20,
};

static const char usage[] =
    "udp|syn|ack|rst --dev IF --to ADDRESS --to-mac MAC --from PREFIX\n"
    "       [--port 80] [--rate 200000] [-d 2] [-n COUNT] [--seed N]\n"
    "Sends --rate packets a second from random addresses of PREFIX and random ports, until -d\n"
    "seconds are over or -n packets are sent, and prints one JSON object. SIGTERM ends it early.\n"
    "ADDRESS and PREFIX must be inside 198.18.0.0/15 or fd00::/8.\n";

static const char *const kind_names[FLOOD_KINDS] = {
    [FLOOD_UDP] = "udp",
    [FLOOD_SYN] = "syn",
    [FLOOD_ACK] = "ack",
    [FLOOD_RST] = "rst",
};

struct options {
    struct pattern pattern;
    const char *device;
    const char *target_mac;
    uint64_t rate;
    uint64_t count;
    uint64_t duration_ns;
};

struct flood {
    int socket;
    uint64_t sent;
    uint64_t refused;
    uint64_t elapsed_ns;
    uint8_t frames[LONGEST_BURST][FRAME_ROOM];
    struct iovec parts[LONGEST_BURST];
    struct mmsghdr messages[LONGEST_BURST];
};

static int open_socket(const char *device, struct ether_addr *mac)
{
    struct sockaddr_ll link = {.sll_family = AF_PACKET, .sll_ifindex = (int)if_nametoindex(device)};
    socklen_t size = sizeof(link);
    int on = 1;

    if (!link.sll_ifindex)
        fail("there is no interface '%s'; `ip link` lists them", device);

    /* Past the queueing discipline, a frame that the link has no room for is an error at once. */
    int fd = socket(AF_PACKET, SOCK_RAW, 0);
    if (fd < 0 || setsockopt(fd, SOL_PACKET, PACKET_QDISC_BYPASS, &on, sizeof(on)) < 0 ||
        bind(fd, (struct sockaddr *)&link, size) < 0 ||
        getsockname(fd, (struct sockaddr *)&link, &size) < 0)
        fail("cannot open a packet socket on %s: %s; run as root", device, strerror(errno));
    memcpy(mac, link.sll_addr, sizeof(*mac));
    return fd;
}

/* What the link refuses is lost with the rest of its burst, as it would be at a full NIC. */
static void send_burst(struct flood *flood, const struct pattern *pattern, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        flood->parts[i] = (struct iovec){
            .iov_base = flood->frames[i],
            .iov_len = frame_write(pattern, flood->sent + i, flood->frames[i]),
        };
        flood->messages[i].msg_hdr = (struct msghdr){.msg_iov = &flood->parts[i], .msg_iovlen = 1};
    }

    int sent = sendmmsg(flood->socket, flood->messages, count, MSG_DONTWAIT);

    if (sent < 0 && errno != ENOBUFS && errno != EAGAIN && errno != EINTR)
        fail("cannot send: %s; the interface must stay up", strerror(errno));
    sent = sent < 0 ? 0 : sent;
    flood->sent += sent;
    flood->refused += count - sent;
}

static void sleep_until(uint64_t time_ns)
{
    struct timespec time = {(time_t)(time_ns / NS_PER_SECOND), (long)(time_ns % NS_PER_SECOND)};

    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
}

static uint64_t least(uint64_t first, uint64_t second)
{
    return first < second ? first : second;
}

static void run(struct flood *flood, const struct options *options)
{
    uint64_t burst = least(options->rate / BURSTS_A_SECOND + 1, LONGEST_BURST);
    uint64_t gap_ns = burst * NS_PER_SECOND / options->rate;
    uint64_t start = now_ns();
    uint64_t end = start + options->duration_ns;
    uint64_t due = start;
    uint64_t now = start;

    for (; now < end && flood->sent < options->count && !stop_requested(); now = now_ns()) {
        if (now < due) {
            sleep_until(least(due, end));
            continue;
        }
        send_burst(flood, &options->pattern, least(burst, options->count - flood->sent));
        due = now - least(now - due, LONGEST_DEBT_MS * NS_PER_MS) + gap_ns;
    }
    flood->elapsed_ns = now - start;
}

static void take_option(struct options *options, int option)
{
    if (option == 'i')
        options->device = optarg;
    else if (option == 't')
        options->pattern.target = network_parse("--to", optarg);
    else if (option == 'm')
        options->target_mac = optarg;
    else if (option == 'f')
        options->pattern.sources = network_parse("--from", optarg);
    else if (option == 'p')
        options->pattern.port = parse_integer("--port", optarg, 1, UINT16_MAX);
    else if (option == 'r')
        options->rate = parse_integer("--rate", optarg, 1, HIGHEST_RATE);
    else if (option == 'n')
        options->count = parse_integer("-n", optarg, 1, HIGHEST_COUNT);
    else if (option == 'd')
        options->duration_ns = parse_seconds_as_ns("-d", optarg);
    else if (option == 's')
        options->pattern.seed = parse_integer("--seed", optarg, 0, LONG_MAX);
    else
        exit_with_usage(option, usage);
}

static enum flood_kind parse_kind(const char *text)
{
    for (enum flood_kind kind = 0; kind < FLOOD_KINDS; kind++)
        if (strcmp(text, kind_names[kind]) == 0)
            return kind;
    fail_usage("a flood is udp, syn, ack or rst, not '%s'", text);
}

static struct options parse_options(int argc, char **argv)
{
    static const struct option known[] = {
        {"dev", required_argument, NULL, 'i'},
        {"to", required_argument, NULL, 't'},
        {"to-mac", required_argument, NULL, 'm'},
        {"from", required_argument, NULL, 'f'},
        {"port", required_argument, NULL, 'p'},
        {"rate", required_argument, NULL, 'r'},
        {"seed", required_argument, NULL, 's'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct options options = {
        .pattern = {.port = 80, .seed = now_ns()},
        .rate = 200000,
        .count = HIGHEST_COUNT,
        .duration_ns = 2 * NS_PER_SECOND,
    };
    struct pattern *pattern = &options.pattern;

    for (int option; (option = getopt_long(argc, argv, "d:n:h", known, NULL)) != -1;)
        take_option(&options, option);
    if (!options.device || !options.target_mac || !pattern->target.size || !pattern->sources.size ||
        optind != argc - 1)
        exit_with_usage('?', usage);
    pattern->kind = parse_kind(argv[optind]);
    if (!ether_aton_r(options.target_mac, &pattern->target_mac))
        fail_usage("--to-mac takes a MAC address, not '%s'", options.target_mac);
    if (pattern->target.prefix_length != pattern->target.size * CHAR_BIT)
        fail_usage("--to takes one address, not a prefix");
    if (pattern->target.size != pattern->sources.size)
        fail_usage("--to and --from must both be IPv4, or both IPv6");
    return options;
}

int main(int argc, char **argv)
{
    static struct flood flood;
    struct options options = parse_options(argc, argv);

    flood.socket = open_socket(options.device, &options.pattern.source_mac);
    prctl(PR_SET_TIMERSLACK, 1);
    catch_stop_signals();
    fputs("flooding\n", stderr);
    run(&flood, &options);
    close(flood.socket);
    printf("{\"format\": 1, \"sent\": %" PRIu64 ", \"refused\": %" PRIu64 ", \"seconds\": %.6f}\n",
           flood.sent, flood.refused, (double)flood.elapsed_ns / NS_PER_SECOND);
    return 0;
}
