/* SPDX-License-Identifier: MIT */
/*
 * What the TCP core answers to a SYN when it sends cookies. Each line of input is a `struct
 * request` and a frame, in hex. Each line of output is the key of that time's period, and any
 * answer.
 */
#include "tcp/flood.h"

#include <stdio.h>
#include <stdlib.h>

struct request {
    struct siphash_key cookie_key;
    struct siphash_key sequence_key;
    uint64_t now;
    uint32_t mtu, max_segment, window, dscp, hop_limit, timestamps, trusts_unfinished, port;
    uint8_t frame[8192];
};

static _Alignas(4096) uint8_t memory[4 << 20];

static void print_hex(const void *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        printf("%02x", ((const uint8_t *)bytes)[i]);
}

static void answer(const struct request *request, uint32_t length)
{
    const struct tcp_config config = {
        .cookie_key = request->cookie_key,
        .sequence_key = request->sequence_key,
        .mtu = request->mtu,
        .trust_unfinished_checksums = request->trusts_unfinished,
    };
    ASAN_UNPOISON_MEMORY_REGION(memory, sizeof(memory));
    memset(memory, 0, sizeof(memory));
    struct tcp_stack *stack =
        tcp_create(arena_create(memory, sizeof(memory)), &config, request->now);
    struct tcp_settings *settings = tcp_listener_settings(
        tcp_listen(stack, &(struct ip_address){0}, (uint16_t)request->port, 1, 0));
    settings->max_segment = (uint16_t)request->max_segment;
    settings->receive_buffer = request->window;
    settings->dscp = (uint8_t)request->dscp;
    settings->hop_limit = (uint8_t)request->hop_limit;
    settings->timestamps = request->timestamps;

    const struct piece piece = {request->frame, length};
    struct segment segment;
    uint8_t written[256] = {0};
    struct tcp_frame reply = {.data = written};
    if (tcp_parse(stack, &segment, &piece, 1))
        tcp_input_unknown(stack, &segment);
    if (tcp_output(stack, &reply, 1))
        print_hex(written, reply.length);
}

int main(void)
{
    static struct request request;
    static char line[2 * sizeof(request) + 2];

    while (fgets(line, sizeof(line), stdin)) {
        const size_t size = strlen(line) / 2;
        for (size_t i = 0; i < size; i++)
            ((uint8_t *)&request)[i] =
                (uint8_t)strtoul((char[]){line[2 * i], line[2 * i + 1], 0}, NULL, 16);
        const struct siphash_key key =
            tcp_cookie_key(&request.cookie_key, request.now >> TCP_COOKIE_PERIOD_BITS);
        print_hex(&key, sizeof(key));
        answer(&request, (uint32_t)(size - offsetof(struct request, frame)));
        if (puts("") < 0 || fflush(stdout) != 0)
            return 1;
    }
    return 0;
}
