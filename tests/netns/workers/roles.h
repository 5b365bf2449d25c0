/* SPDX-License-Identifier: MIT */
/* Applications that treat their workers in unusual ways. A test plays the peer. */
#pragma once

#include <errno.h>
#include <pillion.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    PORT = 7000, /* ours, and the peer's */
};

#define REQUIRE(condition) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, #condition))
_Noreturn void give_up(const char *file, int line, const char *condition);

struct pillion *open_stack(unsigned workers);
int listen_for_peer(struct pillion *stack);
int connect_to_peer(struct pillion_worker *worker, const char *address);
/* Returns once the handle is readable. No other may be watched. */
void await_input(struct pillion_worker *worker, int handle);

void play_burst(const char *count);
void play_restart(const char *count);
void play_sleep(const char *peer);
void play_threads(const char *peer);
