/* SPDX-License-Identifier: MIT */
/*
 * SYN cookies (RFC 4987 §3.6). They need no timestamps, which many clients do not send:
 *
 *     bits 31-8  SipHash, under the period's key, of the flow, the peer's first number and bits 7-0
 *     bit  7     SACK is permitted
 *     bits 6-3   the window scale, or 15 for none
 *     bits 2-0   the largest of the MSS values below that the peer's allows
 *
 * A cookie is good in its own period and in the next. bpf/cookie.h makes the same ones.
 */
#include "tcp/stack.h"

enum {
    OPTION_BITS = 0xff,
    SACK_BIT = 1 << 7,
    SCALE_SHIFT = 3,
    NO_SCALE = 15,
    MSS_BITS = 7,
    GUESSES_A_SECOND = 32,
    CLOCK_LEAD = SECONDS(1),
    /* RFC 7323 §5.4: more than the fastest timestamp clock advances in a cookie's life. */
    LIFE_IN_TICKS = 1 << 18,
};

static const uint16_t mss_values[] = {TCP_MIN_MSS, 536, 1220, 1340, 1400, 1440, 1460, 8940};

struct siphash_key tcp_cookie_key(const struct siphash_key *secret, uint64_t period)
{
    const uint64_t halves[] = {2 * period, 2 * period + 1};
    return (struct siphash_key){{siphash(secret, &halves[0], sizeof(*halves)),
                                 siphash(secret, &halves[1], sizeof(*halves))}};
}

static const struct siphash_key *key_of(struct tcp_stack *stack, uint64_t period)
{
    struct period_key *kept = &stack->cookie_keys[period % KEPT_COOKIE_KEYS];
    if (!kept->is_known || kept->period != period)
        *kept =
            (struct period_key){period, true, tcp_cookie_key(&stack->config.cookie_key, period)};
    return &kept->key;
}

/* Of a cookie that was made at that time. */
static uint64_t end_of_life(uint64_t made_at)
{
    return ((made_at >> TCP_COOKIE_PERIOD_BITS) + 2) << TCP_COOKIE_PERIOD_BITS;
}

static uint32_t sign(struct tcp_stack *stack, const struct flow *flow, uint32_t peer_seq,
                     uint64_t period, uint32_t options)
{
    const struct {
        struct flow flow;
        uint32_t words[2];
    } signed_part = {*flow, {peer_seq, options}};
    uint64_t hash = siphash(key_of(stack, period), &signed_part, sizeof(signed_part));
    return ((uint32_t)hash & ~(uint32_t)OPTION_BITS) | options;
}

uint32_t cookie_make(struct tcp_stack *stack, const struct flow *flow,
                     const struct segment_header *syn)
{
    uint32_t mss = peer_mss_of(syn, flow);
    uint32_t options = MSS_BITS;
    while (options > 0 && mss_values[options] > mss)
        options--;
    bool scales = syn->options & OPTION_WINDOW_SCALE;
    options |= (scales ? min_u32(syn->window_scale, MAX_WINDOW_SCALE) : NO_SCALE) << SCALE_SHIFT;
    options |= syn->options & OPTION_SACK_PERMITTED ? SACK_BIT : 0;

    stack->cookies_until = end_of_life(stack->now);
    return sign(stack, flow, syn->seq, stack->now >> TCP_COOKIE_PERIOD_BITS, options);
}

bool cookie_read(struct tcp_stack *stack, const struct segment *ack, struct segment_header *syn)
{
    const struct segment_header *header = &ack->header;
    uint32_t cookie = header->ack - 1;
    uint32_t options = cookie & OPTION_BITS;
    uint32_t seq = header->seq - 1;
    /* In a flood, others make cookies by a clock that may be a little ahead of this round's. */
    uint64_t period = stack->now >> TCP_COOKIE_PERIOD_BITS;
    bool next_is_near = (stack->now + CLOCK_LEAD) >> TCP_COOKIE_PERIOD_BITS > period;
    if (cookie != sign(stack, &ack->flow, seq, period, options) &&
        cookie != sign(stack, &ack->flow, seq, period - 1, options) &&
        !(next_is_near && cookie == sign(stack, &ack->flow, seq, period + 1, options)))
        return false;

    uint32_t scale = options >> SCALE_SHIFT & NO_SCALE;
    *syn = (struct segment_header){
        .flags = SEGMENT_SYN,
        .seq = seq,
        /* RFC 7323 §3.2: once they are agreed, every segment has timestamps. */
        .options = OPTION_MSS | (header->options & OPTION_TIMESTAMPS) |
                   (scale != NO_SCALE ? OPTION_WINDOW_SCALE : 0) |
                   (options & SACK_BIT ? OPTION_SACK_PERMITTED : 0),
        .mss = mss_values[options & MSS_BITS],
        .window_scale = (uint8_t)scale,
        .ts_value = header->ts_value,
    };
    return true;
}

static bool flood_has_cookies_out(const struct tcp_stack *stack,
                                  const struct tcp_listener *listener)
{
    uint64_t until = listener->flood ? listener->flood->until : 0;
    return until != 0 && stack->now < end_of_life(until);
}

bool cookies_are_out(const struct tcp_stack *stack, const struct tcp_listener *listener)
{
    return stack->now < stack->cookies_until || flood_has_cookies_out(stack, listener);
}

bool cookie_supersedes(struct tcp_stack *stack, const struct segment *ack,
                       const struct incarnation *present)
{
    const struct segment_header *header = &ack->header;
    if ((header->flags & (SEGMENT_SYN | SEGMENT_RST | SEGMENT_ACK)) != SEGMENT_ACK)
        return false;
    const struct tcp_listener *listener = listener_find(stack, &ack->flow);
    if (!listener || !flood_has_cookies_out(stack, listener))
        return false;

    /* A late copy of a connection's first segment bears a good cookie too. */
    bool is_of_present = header->ack == present->first_ack ||
                         seq_between(header->ack, present->snd_una, present->snd_nxt);
    bool is_of_earlier =
        present->timestamps && header->options & OPTION_TIMESTAMPS &&
        seq_between(header->ts_value, present->ts_recent - LIFE_IN_TICKS, present->ts_recent - 1);
    if (is_of_present || is_of_earlier)
        return false;
    /* RFC 5961 §3: 24 bits must not be a cheaper way to end a connection than a reset's 32. */
    if (present->is_alive && !allowance_take(&stack->cookie_guesses, GUESSES_A_SECOND, stack->now))
        return false;
    struct segment_header syn;
    return cookie_read(stack, ack, &syn);
}
