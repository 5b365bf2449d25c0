/* SPDX-License-Identifier: MIT */
#include "tcp/congestion.h"

#include "wire/bytes.h"

/* The largest window that a peer can offer (RFC 7323 §2.3). */
enum {
    MAX_WINDOW = 1 << 30
};

/* RFC 6928 §2 */
static uint32_t initial_window(uint32_t mss)
{
    return min_u32(10 * mss, max_u32(2 * mss, 14600));
}

void congestion_init(struct congestion *state, uint32_t mss)
{
    *state = (struct congestion){.window = initial_window(mss), .threshold = MAX_WINDOW};
}

/* RFC 5681 §3.1, counting bytes (RFC 3465), since a peer that batches acknowledges rarely. */
void congestion_on_ack(struct congestion *state, uint32_t mss, uint32_t acked)
{
    if (state->window < state->threshold) {
        state->window = min_u32(state->window + acked, state->threshold);
        return;
    }
    state->acked += acked;
    if (state->acked >= state->window) {
        state->acked -= state->window;
        state->window = min_u32(state->window + mss, MAX_WINDOW);
    }
}

/* RFC 5681 §3.1, equation 4. Limited transmit may have put more than a window in flight (§3.2). */
void congestion_on_loss(struct congestion *state, uint32_t mss, uint32_t in_flight)
{
    state->threshold = max_u32(min_u32(in_flight, state->window) / 2, 2 * mss);
    state->window = state->threshold;
    state->acked = 0;
}

/* RFC 6582 §3.2 step 3, the first choice, which avoids a burst. */
void congestion_on_recovered(struct congestion *state, uint32_t mss, uint32_t in_flight)
{
    state->window = min_u32(state->threshold, max_u32(in_flight, mss) + mss);
}

/* RFC 5681 §3.1: the loss window. */
void congestion_on_timeout(struct congestion *state, uint32_t mss)
{
    state->window = mss;
}

/* RFC 5681 §4.1: the restart window. */
void congestion_on_idle(struct congestion *state, uint32_t mss)
{
    state->window = min_u32(state->window, initial_window(mss));
}
