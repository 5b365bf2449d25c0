/* SPDX-License-Identifier: MIT */
/*
 * Sending through a packet socket, for a worker that has no queue of its own: a queue takes one
 * UMEM only. Such a worker's input is handed over by the others.
 */
#pragma once

#include "io/io.h"

int packet_open(int ifindex, uint32_t frame_size, struct io_memory memory, struct io **io);
