/* SPDX-License-Identifier: MIT */
/* Whether what native XDP sends back arrives. On a veth it does only while the peer runs NAPI. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct xdp_tx_watch {
    bool may_be_lost;
    bool arrives;
    uint64_t arrived;
    uint64_t lost;
};

/* Where frames may be lost, `arrives` is false until some have been seen to. */
void xdp_tx_watch_start(struct xdp_tx_watch *watch, const char *device, bool is_native);
/* Judges by the frames since the last call. Without any, the verdict stands. */
void xdp_tx_watch_update(struct xdp_tx_watch *watch, const char *device);
