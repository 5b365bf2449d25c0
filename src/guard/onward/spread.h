/* SPDX-License-Identifier: MIT */
/* The CPU redirect's settings. Errors are negative errno values, which edition_explain knows. */
#pragma once

#include "guard/edition.h"
#include "guard/onward/cpus.h"
#include "spread_layout.h"
#include "xdp/load.h"

enum {
    SPREAD_DEFAULT_QUEUE = 2048,
    SPREAD_MIN_QUEUE = 8,
    SPREAD_MAX_QUEUE = 16384, /* the kernel's */
    SPREAD_TEXT_SIZE = CPUS_TEXT_SIZE + 64,
};

/* The whole state. Without CPUs, nothing is spread. */
struct spread_settings {
    cpu_set_t cpus;
    uint32_t queue_size;
    bool no_ports;
};

/* Sizes the maps of the stage as it is turned on. */
void spread_plan(struct recipe *recipe);

/* These two need the lock of the edition "spread". See cpus_are_online before the second. */
int spread_read(const struct parts *parts, const struct edition *edition,
                struct spread_settings *settings);
int spread_replace(const struct parts *parts, struct edition *edition, const char *device,
                   const struct spread_settings *settings);

/* What has been sent to that CPU since it was chosen. */
int spread_read_count(const struct parts *parts, unsigned cpu, struct tally *count);

/* Gives each CPU an equal share of the buckets, and moves as few as that takes. */
void spread_deal(uint16_t buckets[SPREAD_BUCKETS], const cpu_set_t *cpus);

/* spread_text.c. The settings are "cpus LIST [queue FRAMES] [no-ports]". */
const char *spread_format(const struct spread_settings *settings, char text[SPREAD_TEXT_SIZE]);
bool spread_parse(const char *text, struct spread_settings *settings,
                  char why[ONWARD_MESSAGE_SIZE]);
