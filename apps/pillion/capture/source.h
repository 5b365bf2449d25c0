/* SPDX-License-Identifier: MIT */
/* One program that is being captured: its connection, and the reading side of its rings. */
#ifndef PILLION_CAPTURE_SOURCE_H
#define PILLION_CAPTURE_SOURCE_H

#include "capture/ring.h"
#include "control/client.h"

struct ring_reader {
    struct capture_ring *ring;
    uint64_t read;
    uint64_t written; /* as of source_look */
    uint64_t settled; /* no record with an earlier time is still to come */
    bool has_head;
    struct capture_record head;
};

struct source {
    struct source *next;
    struct control_program program;
    int connection; /* -1 once it has ended */
    bool is_corrupt;
    uint32_t snap_length;
    void *memory; /* NULL unless it is open */
    size_t memory_size;
    size_t capacity;
    uint32_t ring_count;
    struct ring_reader *rings;

    bool is_announced;
    uint32_t number; /* in the output */
    uint64_t started_at;
    uint64_t captured;
};

struct source_totals {
    uint64_t seen;
    uint64_t lost;
};

/* Starts the capture in `source->program`. Returns 0, or what source_report explains. */
int source_open(struct source *source, struct capture_request *request, size_t memory_size);
void source_report(const struct source *source, int error);
/* The program stops writing. What it wrote can still be read. */
void source_hang_up(struct source *source);
void source_close(struct source *source);

/* Notes what has been written. Returns the time up to which that is all there will be. */
uint64_t source_look(struct source *source, uint64_t now);
/* The ring whose `head` is the earliest of those records, or NULL. */
struct ring_reader *source_earliest(struct source *source);
/* Takes that record, and copies its bytes. */
void source_take(struct source *source, struct ring_reader *reader, uint8_t *frame);
struct source_totals source_totals(const struct source *source);

#endif
