/* SPDX-License-Identifier: MIT */
/* What a driver offers to those who send through AF_XDP. All is false where Linux does not tell. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct offers {
    /* The most descriptors of one frame in zero-copy mode, or 0. */
    uint32_t zero_copy_pieces;
    /* In zero-copy mode it hands the requests in TX metadata to the NIC. */
    bool takes_checksum_requests;
    /* As `ethtool -K tx` sets it. */
    bool tx_checksums_are_on;
    /* Copy mode gives it our pages, on a path where Linux 6.12 ignores the metadata. */
    bool copies_by_reference;
};

struct offers offers_read(int ifindex);

/* The largest MTU at which the driver has native XDP in one buffer, or 0 if that is not known. */
uint32_t offers_single_buffer_mtu(int ifindex);
