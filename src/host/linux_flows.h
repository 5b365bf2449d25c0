/* SPDX-License-Identifier: MIT */
/* The connections that Linux's own TCP has on a port, from sock_diag. It takes no privilege. */
#pragma once

#include "wire/address.h"

/* `ifindex` is the interface that the socket is bound to, or 0. */
typedef bool linux_flow_test(void *context, const struct flow *flow, int ifindex);

/*
 * 1 if one passes the test, 0 if none does, or a negative errno value. Unfinished handshakes count;
 * listeners and what is left of a closed connection in TIME_WAIT do not.
 */
int linux_flows_any(uint16_t local_port, linux_flow_test *test, void *context);
