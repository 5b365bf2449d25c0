/* SPDX-License-Identifier: MIT */
/* Follows the programs on an interface, and merges their frames by time. */
#ifndef PILLION_CAPTURE_SESSION_H
#define PILLION_CAPTURE_SESSION_H

#include "pillion/capture/output.h"
#include "pillion/capture/source.h"

struct session {
    const char *device;
    int ifindex;
    struct capture_request *request;
    size_t buffer_size;
    uint64_t frame_limit;
    struct output output;

    struct source *sources; /* those that refused stay, closed, so that they are asked only once */
    unsigned open_count;
    uint32_t next_number;
    uint64_t captured;
    uint64_t lost;
    bool has_failed;
};

/* Starts capturing the programs that it has not met yet. */
void session_find_programs(struct session *session);
/* Writes out what is due, and lets go of programs that have ended. Returns the frames' number. */
uint64_t session_drain(struct session *session);
/* Writes out the rest, and the statistics, if the output has begun. */
void session_end(struct session *session);

#endif
