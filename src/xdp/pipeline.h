/* SPDX-License-Identifier: MIT */
/* Loads the XDP pipeline, attaches it to an interface, and tells it what to steer. */
#pragma once

#include "wire/address.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    PIPELINE_MAX_QUEUES = 1024,
    PIPELINE_MESSAGE_SIZE = 512
};

enum pipeline_mode {
    PIPELINE_AUTO,
    PIPELINE_NATIVE,
    PIPELINE_GENERIC
};

struct pipeline_config {
    const char *device;
    int ifindex;
    uint32_t mtu;
    enum pipeline_mode mode;
    bool drop_udp;
};

struct pipeline;

/*
 * Attaches by bpf_link, so the program goes when the process does. Returns a negative errno value
 * with the cause and the cure in `message`. On success `message` is empty, or tells of a fallback.
 */
int pipeline_open(const struct pipeline_config *config, struct pipeline **pipeline,
                  char message[PIPELINE_MESSAGE_SIZE]);
void pipeline_close(struct pipeline *pipeline);

/* Native or generic. */
enum pipeline_mode pipeline_mode(const struct pipeline *pipeline);

/* Frames for our ports on a queue without a socket go to Linux. */
int pipeline_add_socket(struct pipeline *pipeline, uint32_t queue, int socket);

/*
 * Where sockets take no multi-buffer frames: longer frames for our ports are counted and dropped.
 * 0 lifts the limit.
 */
int pipeline_limit_frames(struct pipeline *pipeline, uint32_t longest_frame);

/*
 * The interface's addresses, to which wildcard ports apply: at most 4096, then -ENOSPC. Here and
 * below, adding twice is adding once, and removing what is not there gives -ENOENT.
 */
int pipeline_add_address(struct pipeline *pipeline, const struct ip_address *address);
int pipeline_remove_address(struct pipeline *pipeline, const struct ip_address *address);

/*
 * The address is one of the interface's, 0.0.0.0 for its IPv4 ones, or :: for all of them. At most
 * 65535 pairs can name a single address, then -ENOSPC. Callers serialise these changes.
 */
int pipeline_steer(struct pipeline *pipeline, const struct ip_address *address, uint16_t port);
int pipeline_unsteer(struct pipeline *pipeline, const struct ip_address *address, uint16_t port);

/* Counters are summed over CPUs. Names are static, and start with "xdp_". */
unsigned pipeline_counter_count(void);
const char *pipeline_counter_name(unsigned index);
uint64_t pipeline_counter(const struct pipeline *pipeline, unsigned index);

/* Steered frames that were dropped for their length. */
uint64_t pipeline_oversized_frames(const struct pipeline *pipeline);
