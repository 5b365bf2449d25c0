/* SPDX-License-Identifier: MIT */
/* Segments that no full connection sends: SYN-ACKs, resets and TIME_WAIT's ACKs. */
#include "tcp/stack.h"

/* They pile up only while the link takes nothing. */
enum {
    MAX_REPLIES = 65536
};

void reply_queue(struct tcp_stack *stack, const struct flow *flow,
                 const struct segment_header *header)
{
    struct reply *reply =
        stack->reply_count < MAX_REPLIES ? pool_allocate(&stack->reply_pool) : NULL;
    if (unlikely(!reply)) {
        stack->counters.replies_lost++;
        return;
    }
    reply->flow = *flow;
    reply->header = *header;
    list_append(&stack->replies, &reply->link);
    stack->reply_count++;
    stack->counters.resets_sent += !!(header->flags & SEGMENT_RST);
}

/* RFC 9293 §3.5.2 and §3.10.7.1 */
void reply_with_reset(struct tcp_stack *stack, const struct segment *cause)
{
    if (cause->header.flags & SEGMENT_RST)
        return;

    struct segment_header reset = {.flags = SEGMENT_RST};
    if (cause->header.flags & SEGMENT_ACK) {
        reset.seq = cause->header.ack;
    } else {
        reset.flags |= SEGMENT_ACK;
        reset.ack = cause->header.seq + segment_span(cause);
    }
    reply_queue(stack, &cause->flow, &reset);
}

uint32_t reply_write_next(struct tcp_stack *stack, uint8_t *frame)
{
    struct reply *reply = container_of(list_pop(&stack->replies), struct reply, link);
    uint32_t length = segment_write(frame, &reply->flow, &reply->header, 0);
    pool_free(&stack->reply_pool, reply);
    stack->reply_count--;
    return length;
}
