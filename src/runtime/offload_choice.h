/* SPDX-License-Identifier: MIT */
/* Which offloads a worker may use, given what was asked for and what was found. */
#pragma once

#include "host/offers.h"
#include "io/xsk.h"
#include "pillion.h"

struct offload_facts {
    enum pillion_checksum_offload wanted;
    struct offers offers;
    bool kernel_has_metadata;
    bool pipeline_takes_pieces;
    uint32_t frame_size;
    uint32_t single_buffer_mtu; /* the driver's limit in native mode, or 0 */
    /* The rest is known once the worker's sockets are open. */
    bool has_packet_sender;
    bool has_metadata;
    bool zero_copy;
    bool multi_buffer;
};

enum checksummer {
    CHECKSUMS_BY_PILLION,
    CHECKSUMS_BY_KERNEL,
    CHECKSUMS_BY_NIC,
};

/* Each reason is a literal that JSON can hold as it is, or NULL. */
struct offload_choice {
    enum checksummer checksummer;
    const char *why_no_checksum_offload;
    const char *why_no_multi_buffer;
    uint32_t longest_piece; /* the longest frame that takes one descriptor */
    uint32_t largest_mtu;
};

/* Before the sockets are opened: whether their UMEM is to have metadata. */
bool offloads_want_metadata(const struct offload_facts *facts);
struct offload_choice offloads_choose(const struct offload_facts *facts);
