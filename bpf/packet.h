/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the parser finds out about a frame, for the stages after it. */
#pragma once

#include "layout.h"

/* An IP protocol number cannot be this large. */
enum {
    PROTOCOL_UNKNOWN = 256
};

struct packet {
    /* The protocol after IP and its extension headers, or PROTOCOL_UNKNOWN. */
    __u32 protocol;
    /*
     * Why only Linux can take this frame: the outermost such reason. With REASON_NONE the frame is
     * untagged, unfragmented TCP or an ICMP error about TCP, and `destination` is complete.
     */
    enum reason for_linux;
    /* For an ICMP error, the port is that of the segment which caused it. */
    struct endpoint destination;
    /* Written as `destination.address` is. Both are known if `destination.ip_version` is not 0. */
    __be32 source[4];
    __u32 source_port; /* of TCP or UDP, in host order */
    __u32 length;      /* of the frame as it arrived, in all its buffers */
    __u32 network_offset;
    /* Where the TCP or UDP header starts, and the IP header before it if an ICMP error quotes them.
     */
    __u32 transport_offset;
    __u32 quote_offset;
};
