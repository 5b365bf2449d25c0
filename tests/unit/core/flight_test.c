/* SPDX-License-Identifier: MIT */
/* The records of what is in flight against marks kept for each byte. */
#include "common/check.h"
#include "common/invariants.h"
#include "common/memory.h"
#include "common/random.h"

enum {
    BYTES = 20000
};

/* The sequence numbers wrap half way. */
static const uint32_t first_seq = -BYTES / 2;

static struct random draws;
static struct chunk_pools chunks;
static struct pool records;
static struct buffer bytes;
static struct flight flight;
static struct position unsent;

/* Offsets from first_seq. The one at BYTES is the FIN. */
static struct model {
    uint32_t acked;
    uint32_t sent;
    uint8_t marks[BYTES + 1];
    uint32_t sent_at[BYTES + 1];
} model;

static void set_model(const struct sent_segment *sent, uint8_t set, uint8_t clear, uint32_t now)
{
    for (uint32_t at = sent->seq - first_seq, left = sent_span(sent); left > 0; at++, left--) {
        model.marks[at] = (model.marks[at] | set) & ~clear;
        model.sent_at[at] = now ? now : model.sent_at[at];
    }
}

static void send_next(uint32_t now)
{
    struct sent_segment *sent = pool_allocate(&records);
    uint16_t length = min_u32(random_between(&draws, 1, 400), BYTES - model.sent);
    bool fin = model.sent + length == BYTES && (length == 0 || random_percent(&draws, 50));
    *sent = (struct sent_segment){
        .chunk = unsent.chunk,
        .offset = (uint16_t)unsent.offset,
        .seq = first_seq + model.sent,
        .length = length,
        .sent_at = now,
        .marks = fin ? SENT_FIN : 0,
    };
    unsent = position_read(unsent, NULL, length);
    flight_append(&flight, sent);
    set_model(sent, 0, 0, now);
    model.sent += length + fin;
}

static void acknowledge_some(void)
{
    uint32_t ack = min_u32(model.acked + random_magnitude(&draws, 1, 1000), model.sent);
    struct flight_acked acked = flight_acknowledge(&flight, &records, first_seq + ack);
    uint8_t marks = 0;
    for (uint32_t at = model.acked; at < ack; at++)
        marks |= model.marks[at];

    assert_int_equal(acked.any_sent_again, !!(marks & SENT_AGAIN));
    assert_int_equal(acked.newest_sent_at, model.sent_at[ack - 1]);
    assert_int_equal(acked.fin, ack > BYTES);
    buffer_discard(&bytes, &chunks, ack - model.acked - acked.fin);
    model.acked = ack;
}

static void send_first_lost_again(uint32_t now)
{
    uint32_t first = model.acked;
    while (first < model.sent && !(model.marks[first] & SENT_LOST))
        first++;
    struct sent_segment *lost = flight_next_lost(&flight);
    assert_int_equal(lost ? lost->seq - first_seq : model.sent, first);
    if (lost) {
        flight_mark_sent_again(&flight, lost, now);
        set_model(lost, SENT_AGAIN, SENT_LOST, now);
    }
}

static void lose_or_split_one(void)
{
    struct sent_segment *sent = flight.head;
    while (sent->next && random_percent(&draws, 85))
        sent = sent->next;
    if (sent->length > 1 && random_percent(&draws, 30)) {
        uint32_t length = random_between(&draws, 1, sent->length - 1);
        assert_true(flight_split(&flight, &records, sent, length));
        assert_int_equal(sent_span(sent), length);
    } else {
        flight_mark_lost(&flight, sent);
        set_model(sent, SENT_LOST, 0, 0);
    }
}

static void run(uint32_t steps)
{
    model = (struct model){0};
    while (bytes.length < BYTES) {
        struct chunk *chunk = chunk_allocate(&chunks, 1);
        chunk->end = min_u32(random_between(&draws, 1, chunk->capacity), BYTES - bytes.length);
        buffer_adopt(&bytes, &chunks, chunk);
    }
    unsent = buffer_front(&bytes);

    for (uint32_t now = 1; now < steps && model.acked <= BYTES; now++) {
        if (model.sent <= BYTES && (!flight.head || random_percent(&draws, 25)))
            send_next(now);
        else if (random_percent(&draws, 25))
            acknowledge_some();
        else if (random_percent(&draws, 40))
            send_first_lost_again(now);
        else
            lose_or_split_one();
        assert_null(flight_fault(&flight, &bytes, first_seq + model.acked, first_seq + model.sent));
    }
    flight_clear(&flight, &records);
    buffer_discard(&bytes, &chunks, bytes.length);
}

static void follows_sends_losses_splits_and_acks(void **state)
{
    (void)state;
    struct arena *arena = arena_map(4);
    chunk_pools_init(&chunks, arena);
    pool_init(&records, arena, sizeof(struct sent_segment), POOL_ESSENTIAL);
    for (uint32_t seed = 1; seed <= 300; seed++) {
        draws = (struct random){seed};
        run(10 * seed);
        assert_int_equal(arena->bytes_in_use, 0);
    }
    arena_unmap(arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(follows_sends_losses_splits_and_acks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
