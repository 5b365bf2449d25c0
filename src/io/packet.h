/* SPDX-License-Identifier: MIT */
/*
 * Sending through a packet socket, for a worker that has no transmit queue of its own: a queue
 * takes one UMEM only.
 */
#pragma once

#include "io/io.h"

int packet_open(int ifindex, struct io_memory memory, struct io **io);
