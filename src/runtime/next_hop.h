/* SPDX-License-Identifier: MIT */
/* Gives a frame its next hop's address, or sends it some other way. */
#pragma once

#include "runtime/worker.h"

enum frame_fate {
    FRAME_READY,
    FRAME_MUST_WAIT, /* for its neighbour */
    FRAME_UNREACHABLE,
    FRAME_GONE, /* through Linux, or dropped and counted */
};

/* For a frame that has been waiting, an address that has failed is not tried again. */
enum frame_fate next_hop_address(struct pillion_worker *worker, const struct tcp_frame *frame,
                                 bool has_waited);

/* hasty_hop.c: the same for a hasty frame, at a cost that no flood of them can raise. */
enum frame_fate next_hop_address_in_haste(struct pillion_worker *worker,
                                          const struct tcp_frame *frame);

uint8_t next_hop_written_dscp(const uint8_t *frame, const struct flow *flow);

/* Warns if Linux may have IPsec policies that the worker does not know. */
void next_hop_report_gaps(struct pillion_worker *worker);

static inline void next_hop_write_macs(const struct paths *paths, const struct hop *hop,
                                       uint8_t *frame)
{
    memcpy(frame, hop->neighbour.mac, MAC_SIZE);
    memcpy(frame + MAC_SIZE, paths->device.mac, MAC_SIZE);
}

/* The fast path. False if it takes next_hop_address. */
static inline bool next_hop_follow_hint(struct paths *paths, const struct tcp_frame *frame)
{
    const struct hop *hop = frame->route_hint ? paths_follow_hint(paths, *frame->route_hint) : NULL;
    if (!hop || frame->length > hop->longest_ready_frame)
        return false;
    next_hop_write_macs(paths, hop, frame->data);
    return true;
}
