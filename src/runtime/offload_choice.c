/* SPDX-License-Identifier: MIT */
#include "runtime/offload_choice.h"

static const char *obstacle_before_open(const struct offload_facts *facts)
{
    if (facts->wanted == PILLION_CHECKSUM_OFF)
        return "it was turned off";
    if (!facts->kernel_has_metadata)
        return "AF_XDP's TX metadata needs Linux 6.11";
    if (facts->wanted != PILLION_CHECKSUM_KERNEL)
        return facts->offers.takes_checksum_requests
                   ? NULL
                   : "the driver takes no checksum requests from AF_XDP";
    return facts->offers.copies_by_reference ? "Linux may ignore TX metadata on virtio_net" : NULL;
}

bool offloads_want_metadata(const struct offload_facts *facts)
{
    return !obstacle_before_open(facts);
}

/*
 * Copy mode never leaves a checksum to the device. It would reach the driver without a protocol or
 * a network header, and a veth or a tap would pass it on unfinished.
 */
static const char *checksum_obstacle(const struct offload_facts *facts)
{
    const char *obstacle = obstacle_before_open(facts);
    if (obstacle)
        return obstacle;
    if (facts->has_packet_sender)
        return "the worker has no queue to send on, and uses a packet socket";
    if (facts->wanted == PILLION_CHECKSUM_KERNEL)
        return facts->has_metadata && !facts->zero_copy ? NULL
                                                        : "the kernel needs copy mode for it";
    if (!facts->has_metadata || !facts->zero_copy)
        return "the NIC takes checksum requests only in zero-copy mode";
    return facts->offers.tx_checksums_are_on ? NULL : "tx-checksumming is off (ethtool -K)";
}

/* The MSS that is advertised holds both ways, so long frames must also be able to arrive. */
static const char *multi_buffer_obstacle(const struct offload_facts *facts)
{
    if (!facts->multi_buffer)
        return facts->zero_copy ? "the driver has no multi-buffer in zero-copy mode"
                                : "multi-buffer AF_XDP needs Linux 6.6";
    return facts->pipeline_takes_pieces ? NULL : "the driver has no multi-buffer XDP";
}

struct offload_choice offloads_choose(const struct offload_facts *facts)
{
    struct offload_choice choice = {
        .why_no_checksum_offload = checksum_obstacle(facts),
        .why_no_multi_buffer = multi_buffer_obstacle(facts),
        .longest_piece = facts->has_packet_sender
                             ? IO_LONGEST_FRAME
                             : facts->frame_size - (facts->has_metadata ? XSK_METADATA_SIZE : 0),
    };
    if (!choice.why_no_checksum_offload)
        choice.checksummer = facts->zero_copy ? CHECKSUMS_BY_NIC : CHECKSUMS_BY_KERNEL;

    uint32_t pieces = facts->zero_copy ? facts->offers.zero_copy_pieces : XSK_COPY_MODE_PIECES;
    if (choice.why_no_multi_buffer || pieces == 0)
        pieces = 1;
    uint64_t longest = (uint64_t)pieces * (facts->frame_size - XSK_HEADROOM);
    choice.largest_mtu = (uint32_t)min_u64(longest, IO_LONGEST_FRAME) - ETHERNET_HEADER;
    if (pieces == 1 && facts->single_buffer_mtu > 0)
        choice.largest_mtu = min_u32(choice.largest_mtu, facts->single_buffer_mtu);
    return choice;
}
