/* SPDX-License-Identifier: MIT */
/* The sending half, as the application sees it: queueing bytes, and room for more. */
#include "tcp/connection.h"

#include <errno.h>

enum {
    /* Kept ready beyond what may be sent. It is all that a peer who stops reading ties up. */
    SEND_AHEAD = 64 * 1024,
};

enum pressure {
    PRESSURE_NONE,
    PRESSURE_LOW,
    PRESSURE_MEDIUM,
    PRESSURE_HIGH
};

/*
 * As memory fills, each connection gets less, so that many more can still be served. A connection
 * notes the pressure with each ACK, so that its room never changes without an event.
 */
static enum pressure pressure_on(const struct tcp_stack *stack)
{
    const struct arena *arena = stack->connection_pool.arena;
    size_t used = arena->bytes_in_use;
    size_t eighth = arena_capacity(arena) / 8;
    if (likely(used < 3 * eighth))
        return PRESSURE_NONE;
    if (used < 4 * eighth)
        return PRESSURE_LOW;
    return used < 5 * eighth ? PRESSURE_MEDIUM : PRESSURE_HIGH;
}

/* One window in flight and one ready to follow, as far as the peer would take them. */
static uint32_t send_capacity(const struct tcp_connection *c)
{
    static const uint32_t under_pressure[] = {
        [PRESSURE_LOW] = SEND_AHEAD,
        [PRESSURE_MEDIUM] = 16 * 1024 - sizeof(struct chunk),
        [PRESSURE_HIGH] = TCP_MIN_BUFFER - sizeof(struct chunk),
    };
    if (unlikely(c->pressure))
        return min_u32(c->send_limit, under_pressure[c->pressure]);
    uint32_t useful = min_u32(2 * c->congestion.window, c->snd_wnd + SEND_AHEAD);
    return min_u32(c->send_limit, max_u32(SEND_AHEAD, useful));
}

/* A good part must be free, or every ACK would wake the application for a few bytes. */
bool tcp_is_writable(const struct tcp_connection *c)
{
    if (unlikely(c->write_closed))
        return true;
    uint32_t capacity = send_capacity(c);
    return c->sending.length <= capacity - min_u32(capacity / 3, SEND_AHEAD / 2) &&
           !connection_is_opening(c) && !c->deadlines[TIMER_MEMORY];
}

void send_room_grew(struct tcp_stack *stack, struct tcp_connection *c)
{
    if (c->sending.length == 0 && !c->fin_due && unlikely(c->deadlines[TIMER_MEMORY]))
        c->deadlines[TIMER_MEMORY] = 0;
    c->pressure = pressure_on(stack);
    bool writable = tcp_is_writable(c);
    if (c->wants_room && writable)
        connection_notify(stack, c);
    c->wants_room = !writable;
}

void send_room_shrank(struct tcp_connection *c)
{
    c->wants_room |= !tcp_is_writable(c);
}

/* How many of `size` bytes may be queued, or why none may. */
static int32_t room_for(const struct tcp_stack *stack, struct tcp_connection *c, uint32_t size)
{
    if (unlikely(c->write_closed))
        return c->error ? -c->error : -EPIPE;
    if (unlikely(c->reserved))
        return -EBUSY;
    /* With nothing queued no ACK has told of the pressure, and any capacity still takes some. */
    if (c->sending.length == 0)
        c->pressure = pressure_on(stack);
    uint32_t capacity = send_capacity(c);
    if (unlikely(c->sending.length >= capacity) && size > 0) {
        c->wants_room = true;
        return -EAGAIN;
    }
    return (int32_t)min_u32(size, capacity - c->sending.length);
}

static void note_queued(struct tcp_stack *stack, struct tcp_connection *c, uint32_t length)
{
    if (c->unsent == 0)
        c->next_unsent = buffer_last(&c->sending, length);
    c->unsent += length;
    send_room_shrank(c);
    connection_wants_output(stack, c);
}

int32_t tcp_send(struct tcp_stack *stack, struct tcp_connection *c, const uint8_t *data,
                 uint32_t size)
{
    int32_t allowed = room_for(stack, c, size);
    int32_t queued = 0;

    while (queued < allowed) {
        uint32_t part = (uint32_t)(allowed - queued);
        uint8_t *room = buffer_extend(&c->sending, &stack->chunks, SPARE_FOR_SENDING, &part);
        if (unlikely(!room)) {
            connection_wait_for_memory(stack, c);
            return queued > 0 ? queued : -EAGAIN;
        }
        memcpy(room, data + queued, part);
        note_queued(stack, c, part);
        queued += (int32_t)part;
    }
    return allowed;
}

/* The chunk stays out of the buffer until the commit, so nothing that arrives can free it. */
int32_t tcp_reserve(struct tcp_stack *stack, struct tcp_connection *c, uint8_t **data,
                    uint32_t size)
{
    int32_t allowed = size > 0 ? room_for(stack, c, size) : -EINVAL;
    if (allowed < 0)
        return allowed;
    c->reserved =
        chunk_allocate_for(&c->sending, &stack->chunks, SPARE_FOR_SENDING, (uint32_t)allowed);
    if (!c->reserved) {
        connection_wait_for_memory(stack, c);
        return -EAGAIN;
    }
    c->reserved->end = (uint16_t)min_u32((uint32_t)allowed, c->reserved->capacity);
    *data = c->reserved->data;
    return c->reserved->end;
}

int tcp_commit(struct tcp_stack *stack, struct tcp_connection *c, uint32_t size)
{
    struct chunk *chunk = c->reserved;
    if (!chunk || size > chunk->end)
        return -EINVAL;
    c->reserved = NULL;
    if (size == 0 || c->error) {
        chunk_free(&stack->chunks, chunk);
        return -c->error;
    }
    chunk->end = (uint16_t)size;
    buffer_adopt(&c->sending, &stack->chunks, chunk);
    note_queued(stack, c, size);
    return 0;
}

void tcp_set_send_limit(struct tcp_stack *stack, struct tcp_connection *c, uint32_t bytes)
{
    c->send_limit = bytes;
    send_room_grew(stack, c);
}
