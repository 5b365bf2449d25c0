/* SPDX-License-Identifier: MIT */
#include "tcp/flight.h"

#include "tcp/sequence.h"

static void trim_front(struct sent_segment *sent, uint32_t length)
{
    struct position rest = position_read(sent_position(sent), NULL, length);
    sent->chunk = rest.chunk;
    sent->offset = (uint16_t)rest.offset;
    sent->seq += length;
    sent->length -= length;
}

static void free_head(struct flight *flight, struct pool *pool)
{
    struct sent_segment *head = flight->head;
    flight->head = head->next;
    if (flight->lost_hint == head)
        flight->lost_hint = head->next;
    if (!flight->head)
        flight->tail = NULL;
    pool_free(pool, head);
}

struct flight_acked flight_acknowledge(struct flight *flight, struct pool *pool, uint32_t ack)
{
    struct flight_acked acked = {0};

    while (flight->head && seq_before(flight->head->seq, ack)) {
        struct sent_segment *head = flight->head;
        uint32_t covered = min_u32(ack - head->seq, sent_span(head));

        acked.newest_sent_at = head->sent_at;
        acked.any_sent_again |= head->marks & SENT_AGAIN;
        if (unlikely(head->marks & SENT_LOST))
            flight->lost_bytes -= covered;
        if (unlikely(covered < sent_span(head))) {
            trim_front(head, covered);
            break;
        }
        acked.fin = head->marks & SENT_FIN;
        free_head(flight, pool);
    }
    return acked;
}

void flight_mark_lost(struct flight *flight, struct sent_segment *sent)
{
    if (sent->marks & SENT_LOST)
        return;
    sent->marks |= SENT_LOST;
    flight->lost_bytes += sent_span(sent);
    if (!flight->lost_hint || seq_before(sent->seq, flight->lost_hint->seq))
        flight->lost_hint = sent;
}

struct sent_segment *flight_next_lost(struct flight *flight)
{
    if (likely(flight->lost_bytes == 0))
        return NULL;
    while (!(flight->lost_hint->marks & SENT_LOST))
        flight->lost_hint = flight->lost_hint->next;
    return flight->lost_hint;
}

void flight_mark_sent_again(struct flight *flight, struct sent_segment *sent, uint32_t now)
{
    flight->lost_bytes -= sent_span(sent);
    sent->marks = (sent->marks & ~SENT_LOST) | SENT_AGAIN;
    sent->sent_at = now;
}

bool flight_split(struct flight *flight, struct pool *pool, struct sent_segment *sent,
                  uint32_t length)
{
    struct sent_segment *rest = pool_allocate(pool);
    if (!rest)
        return false;
    *rest = *sent;
    trim_front(rest, length);
    sent->next = rest;
    sent->length = (uint16_t)length;
    sent->marks &= ~SENT_FIN;
    if (flight->tail == sent)
        flight->tail = rest;
    return true;
}

void flight_clear(struct flight *flight, struct pool *pool)
{
    while (flight->head)
        free_head(flight, pool);
    *flight = (struct flight){0};
}
