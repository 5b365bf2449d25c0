/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the pipeline's maps hold. The XDP program and its loader both include this. */
#pragma once

#include <linux/types.h>

enum {
    /* Raise it with any change to this file's layouts, the order of the reasons included. */
    LAYOUT_VERSION = 1,

    LAYOUT_PORTS = 65536,
    LAYOUT_MAX_QUEUES = 1024,
    LAYOUT_MAX_ADDRESSES = 4096,
    LAYOUT_MAX_BOUND_ENDPOINTS = 65535,
};

/* Every verdict has one of these reasons: X(reason, counter's name, XDP action). */
#define PIPELINE_REASONS(X)                                      \
    X(STEERED, "xdp_steered", XDP_REDIRECT)                      \
    X(NOT_IP, "xdp_passed_not_ip", XDP_PASS)                     \
    X(NOT_TCP, "xdp_passed_not_tcp", XDP_PASS)                   \
    X(OTHER_PORT, "xdp_passed_other_port", XDP_PASS)             \
    X(OTHER_ADDRESS, "xdp_passed_other_address", XDP_PASS)       \
    X(VLAN, "xdp_passed_vlan", XDP_PASS)                         \
    X(FRAGMENT, "xdp_passed_fragment", XDP_PASS)                 \
    X(SEGMENTS_LEFT, "xdp_passed_segments_left", XDP_PASS)       \
    X(TOO_MANY_HEADERS, "xdp_passed_too_many_headers", XDP_PASS) \
    X(MALFORMED, "xdp_passed_malformed", XDP_PASS)               \
    X(NO_SOCKET, "xdp_passed_no_socket", XDP_PASS)               \
    X(UDP, "xdp_dropped_udp", XDP_DROP)                          \
    X(OVERSIZED, "xdp_dropped_oversized", XDP_DROP)

/* The index into the map `counters`. */
enum reason {
#define X(reason, name, action) REASON_##reason,
    PIPELINE_REASONS(X)
#undef X
    REASON_COUNT,
    /* From a stage: no verdict yet, go on to the next stage. */
    REASON_NONE = REASON_COUNT,
};

/* The local addresses on which a port is steered. */
enum port_flag {
    PORT_ANY_IPV4 = 1 << 0, /* 0.0.0.0: the interface's IPv4 addresses */
    PORT_ANY_IP = 1 << 1,   /* "::": all the interface's addresses */
    PORT_BOUND = 1 << 2,    /* those that `endpoints` lists with this port */
};

/* The one value of the map `steering`. The loader maps it into memory and writes it in place. */
struct steering {
    __u32 longest_frame;      /* in bytes; 0 for no limit */
    __u8 ports[LAYOUT_PORTS]; /* enum port_flag, by port in host order */
    /* IPv4 addresses of the interface by their last byte, or 0. A hit saves hashing. */
    __be32 ipv4_cache[256];
};

/* A key of the set `endpoints`. With port 0 it says that the interface has this address. */
struct endpoint {
    __be32 address[4]; /* IPv4 as ::ffff:a.b.c.d */
    __u16 port;        /* in host order */
    __u16 ip_version;  /* 4 or 6, so that IPv6 sent to ::ffff:a.b.c.d matches no IPv4 address */
};
