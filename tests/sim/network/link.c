/* SPDX-License-Identifier: MIT */
#include "network/link.h"

#include "common/memory.h"

#include <stdlib.h>

static bool arrives_before(const struct flying_frame *a, const struct flying_frame *b)
{
    return a->arrival != b->arrival ? a->arrival < b->arrival : a->serial < b->serial;
}

static void launch(struct one_way_link *link, uint64_t arrival, const uint8_t *data,
                   uint32_t length)
{
    if (link->count == link->capacity) {
        link->capacity = 2 * link->capacity + 64;
        struct flying_frame *grown = realloc(link->heap, link->capacity * sizeof(*grown));
        if (!grown)
            abort();
        link->heap = grown;
    }
    struct flying_frame frame = {arrival, link->frames_sent++, exact_copy(data, length), length};
    size_t at = link->count++;
    for (; at > 0 && arrives_before(&frame, &link->heap[(at - 1) / 2]); at = (at - 1) / 2)
        link->heap[at] = link->heap[(at - 1) / 2];
    link->heap[at] = frame;
}

struct flying_frame link_take(struct one_way_link *link)
{
    struct flying_frame *heap = link->heap;
    struct flying_frame first = heap[0];
    struct flying_frame last = heap[--link->count];
    size_t at = 0;
    for (size_t child = 1; child < link->count; at = child, child = 2 * at + 1) {
        child += child + 1 < link->count && arrives_before(&heap[child + 1], &heap[child]);
        if (!arrives_before(&heap[child], &last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}

uint64_t link_next_arrival(const struct one_way_link *link)
{
    return link->count > 0 ? link->heap[0].arrival : NEVER;
}

void link_free(struct one_way_link *link)
{
    free(link->heap);
}

static uint32_t pass_middlebox(const struct link_plan *plan, uint8_t *frame, uint32_t length)
{
    struct piece piece = {frame, length};
    struct segment segment;
    if (segment_parse(&segment, &piece, 1, false) != PARSE_OK ||
        !(segment.header.flags & SEGMENT_SYN))
        return length;

    struct flow flow = segment_written_flow(frame);
    segment.header.options &= ~plan->stripped_options;
    segment.header.mss = (uint16_t)min_u32(segment.header.mss, plan->clamped_mss);
    return segment_write(frame, &flow, &segment.header, 0);
}

/* When the frame's last bit leaves, or NEVER if the queue has no room for it. */
static uint64_t enqueue(struct one_way_link *link, uint64_t now, uint32_t length)
{
    uint64_t rate = link->plan->bytes_per_ms;
    if (rate == 0)
        return now;
    if (link->busy_until_ns < now * 1000)
        link->busy_until_ns = now * 1000;
    uint64_t queued = (link->busy_until_ns - now * 1000) * rate / 1000000;
    if (queued + length > link->plan->queue_bytes)
        return NEVER;
    link->busy_until_ns += length * 1000000ULL / rate;
    return link->busy_until_ns / 1000;
}

static bool happens(struct one_way_link *link, unsigned thousandths)
{
    return random_next(link->random) % 1000 < thousandths;
}

static bool is_lost(struct one_way_link *link)
{
    if (link->burst_left == 0 && happens(link, link->plan->loss))
        link->burst_left = random_between(link->random, 1, link->plan->loss_burst);
    if (link->burst_left == 0)
        return false;
    link->burst_left--;
    return true;
}

/* A checksum catches any one bit, except in IPv6's length: that changes what is summed. */
static void corrupt(struct one_way_link *link, uint8_t *frame, uint32_t length)
{
    uint64_t at = random_magnitude(link->random, ETHERNET_HEADER - 2, length - 1);
    bool v6 = load_be16(frame + ETHERNET_HEADER - 2) == ETHERTYPE_V6;
    if (v6 && (at == ETHERNET_HEADER + 4 || at == ETHERNET_HEADER + 5))
        at = length - 1;
    frame[at] ^= 1U << random_between(link->random, 0, 7);
}

void link_send(struct one_way_link *link, uint64_t now, uint8_t *frame, uint32_t length)
{
    const struct link_plan *plan = link->plan;
    length = pass_middlebox(plan, frame, length);
    uint64_t departure = period_contains(plan->outage, now) ? NEVER : enqueue(link, now, length);
    if (departure == NEVER)
        return;

    uint64_t arrival = departure + plan->delay;
    if (now < plan->heals_at) {
        if (is_lost(link))
            return;
        if (happens(link, plan->duplication))
            launch(link, arrival + random_magnitude(link->random, 0, plan->max_lateness), frame,
                   length);
        if (happens(link, plan->reordering))
            arrival += random_magnitude(link->random, 1, plan->max_lateness);
        if (happens(link, plan->corruption))
            corrupt(link, frame, length);
    }
    launch(link, arrival, frame, length);
}
