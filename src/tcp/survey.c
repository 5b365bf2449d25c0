/* SPDX-License-Identifier: MIT */
#include "tcp/survey.h"

#include "tcp/connection.h"

static enum tcp_timer kind_of_retransmit_timer(const struct tcp_connection *c)
{
    static const enum tcp_timer kinds[] = {
        [FLIGHT_TIMEOUT] = TCP_TIMER_RETRANSMIT,
        [FLIGHT_LOSS_PROBE] = TCP_TIMER_LOSS_PROBE,
        [FLIGHT_REORDERING] = TCP_TIMER_REORDERING,
    };
    if (c->flight)
        return kinds[c->flight->timer];
    return connection_is_opening(c) ? TCP_TIMER_RETRANSMIT : TCP_TIMER_PERSIST;
}

static void note_timer(struct tcp_sighting *seen, const struct tcp_connection *c)
{
    enum connection_timer which;
    if (c->deadlines[TIMER_RETRANSMIT]) {
        which = TIMER_RETRANSMIT;
        seen->timer = kind_of_retransmit_timer(c);
        seen->retries = c->unanswered;
    } else if (c->deadlines[TIMER_GIVE_UP]) {
        which = TIMER_GIVE_UP;
        seen->timer = TCP_TIMER_GIVE_UP;
    } else if (c->deadlines[TIMER_KEEPALIVE]) {
        which = TIMER_KEEPALIVE;
        seen->timer = TCP_TIMER_KEEPALIVE;
        seen->retries = c->keepalives;
    } else {
        return;
    }
    seen->deadline = connection_deadline(c, which, c->entry.timer.deadline);
}

static struct tcp_sighting see_connection(const struct tcp_stack *stack,
                                          const struct tcp_connection *c)
{
    struct tcp_sighting seen = {
        .status = tcp_status(stack, c),
        .algorithm = c->settings.algorithm,
        .rtt_variation = c->rtt.variation,
        .unsent = c->unsent,
        .send_window = c->snd_wnd,
        .receive_window = seq_after(c->rcv_edge, c->rcv_nxt) ? c->rcv_edge - c->rcv_nxt : 0,
        .send_scale = c->snd_scale,
        .receive_scale = c->rcv_scale,
        .awaits_accept = c->holder == HELD_BY_ACCEPT_QUEUE,
        .is_orphan = c->holder == HELD_AS_ORPHAN,
    };
    note_timer(&seen, c);
    return seen;
}

static struct tcp_sighting see(const struct tcp_stack *stack, struct tcp_entry *entry)
{
    if (entry->state != TCP_STATE_HALF_OPEN && entry->state != TCP_STATE_TIME_WAIT)
        return see_connection(stack, container_of(entry, struct tcp_connection, entry));

    struct tcp_sighting seen = {
        .status = {.flow = entry->flow, .state = entry->state},
        .deadline = entry->timer.deadline,
    };
    if (entry->state == TCP_STATE_TIME_WAIT) {
        seen.timer = TCP_TIMER_TIME_WAIT;
        seen.status.timestamps = container_of(entry, struct time_wait, entry)->timestamps;
        return seen;
    }
    const struct half_open *half = container_of(entry, struct half_open, entry);
    const struct segment_header *syn = &half->handshake.peer_syn;
    seen.timer = TCP_TIMER_RETRANSMIT;
    seen.retries = half->timeouts;
    seen.status.timestamps = syn->options & OPTION_TIMESTAMPS;
    seen.status.sack = syn->options & OPTION_SACK_PERMITTED;
    seen.status.ecn = syn_asks_for_ecn(syn);
    return seen;
}

static uint32_t reverse_bits(uint32_t word)
{
    word = (word & 0x55555555) << 1 | (word >> 1 & 0x55555555);
    word = (word & 0x33333333) << 2 | (word >> 2 & 0x33333333);
    word = (word & 0x0f0f0f0f) << 4 | (word >> 4 & 0x0f0f0f0f);
    return __builtin_bswap32(word);
}

/*
 * The cursor is a hash with its bits reversed. In that order each bucket is one range, and a split
 * only cuts a range in two, so nothing ever moves across the cursor.
 */
unsigned tcp_survey(const struct tcp_stack *stack, uint64_t *cursor, struct tcp_sighting *sightings,
                    unsigned capacity)
{
    const struct table *table = &stack->table;
    unsigned count = 0;

    for (unsigned buckets = 0; buckets < capacity && *cursor < TCP_SURVEY_END; buckets++) {
        uint32_t hash = reverse_bits((uint32_t)*cursor);
        struct tcp_entry *entry = *table_bucket(table, hash);
        unsigned before = count;
        for (; entry && count < capacity; entry = entry->next)
            sightings[count++] = see(stack, entry);
        if (entry && before > 0)
            return before;

        bool is_split = (hash & table->mask) < table->split;
        *cursor += TCP_SURVEY_END / (table->mask + 1ULL) >> is_split;
    }
    return count;
}

struct tcp_listener_status tcp_listener_status(const struct tcp_listener *listener)
{
    return (struct tcp_listener_status){listener->address, listener->port, listener->queued,
                                        listener->backlog};
}

uint32_t tcp_connection_limit(const struct tcp_stack *stack)
{
    return stack->config.max_connections;
}
