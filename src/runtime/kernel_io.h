/* SPDX-License-Identifier: MIT */
/*
 * PILLION_IO_KERNEL. Such a stack has no device, its `pipeline` is NULL, and its workers' `paths`
 * are never opened.
 */
#pragma once

#include "io/io.h"
#include "pillion.h"

/* The cause and the cure, if the options ask for something that takes XDP; or NULL. */
const char *kernel_io_fault_in(const struct pillion_options *options);

/* An io without queues, which all workers share. */
struct io *kernel_io(void);

/* Puts the kick in the worker's epoll set, which then holds all that can end a sleep. */
int kernel_io_watch_kick(struct pillion_worker *worker);
/* Takes the set's events in one system call, which sleeps for them until `deadline` unless 0. */
int kernel_io_wait(struct pillion_worker *worker, uint64_t deadline);
