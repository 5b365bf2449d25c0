/* SPDX-License-Identifier: MIT */
/*
 * One record for each segment that was sent and is not yet acknowledged, in sequence order. The
 * bytes stay in the send buffer. A record carries the send time and marks that loss detection
 * works on, and the sender's limit is always the "pipe" of RFC 6675 §4, whatever set those marks.
 */
#pragma once

#include "tcp/buffer.h"

enum sent_mark {
    SENT_FIN = 1 << 0,
    SENT_LOST = 1 << 1, /* and not yet sent again */
    SENT_AGAIN = 1 << 2,
};

struct sent_segment {
    struct sent_segment *next;
    struct chunk *chunk; /* with offset, the position of its first byte */
    uint32_t seq;
    uint32_t sent_at; /* of its latest transmission */
    uint16_t offset;
    uint16_t length;
    uint8_t marks;
};

struct flight {
    struct sent_segment *head;
    struct sent_segment *tail;
    struct sent_segment *lost_hint; /* no record before it is marked lost */
    uint32_t lost_bytes;
    uint32_t delivered_bytes; /* known to have arrived beyond a hole */
};

/* What one acknowledgement covered. */
struct flight_acked {
    uint32_t newest_sent_at;
    bool any_sent_again;
    bool fin;
};

static inline uint32_t sent_span(const struct sent_segment *sent)
{
    return sent->length + (sent->marks & SENT_FIN);
}

static inline struct position sent_position(const struct sent_segment *sent)
{
    return (struct position){sent->chunk, sent->offset};
}

static inline void flight_append(struct flight *flight, struct sent_segment *sent)
{
    *(flight->tail ? &flight->tail->next : &flight->head) = sent;
    flight->tail = sent;
}

/* Drops the records below `ack`, and trims one that it falls into. Call before discarding bytes. */
struct flight_acked flight_acknowledge(struct flight *flight, struct pool *pool, uint32_t ack);

void flight_mark_lost(struct flight *flight, struct sent_segment *sent);
/* The first record that is marked lost, or NULL. */
struct sent_segment *flight_next_lost(struct flight *flight);
void flight_mark_sent_again(struct flight *flight, struct sent_segment *sent, uint32_t now);

/* Leaves the first `length` bytes in this record and the rest in a new one. */
bool flight_split(struct flight *flight, struct pool *pool, struct sent_segment *sent,
                  uint32_t length);

void flight_clear(struct flight *flight, struct pool *pool);
