/* SPDX-License-Identifier: MIT */
/*
 * Forged sources are all different. Asking Linux for each one's path, or having it look for each as
 * a neighbour, would take the worker's time, and fill the neighbour table that real clients need.
 */
#include "runtime/next_hop.h"

/* Flows of one class match the same rules and routes. False if the routes are too many to tell. */
static bool find_class(struct paths *paths, const struct route_key *key, struct route_key *class)
{
    if (paths->spans_due != UINT64_MAX) {
        paths->spans_due = UINT64_MAX;
        spans_read(&paths->spans, &paths->scratch);
    }
    if (paths->spans.count == 0 || paths->rules.remote.each_port_differs)
        return false;
    *class = *key;
    class->flow.remote_port = rules_port_class(&paths->rules.remote, key->flow.remote_port);
    class->flow.remote = spans_find(&paths->spans, &key->flow.remote);
    return true;
}

/* Of several paths, it is that of the class's first flow. */
static uint32_t find_hint(struct pillion_worker *worker, const struct route_key *key,
                          const struct route_key *class)
{
    struct paths *paths = &worker->paths;
    struct hasty_hop *entry =
        &worker->hasty_hops.by_class[flow_hash(&paths->hops.key, &class->flow) % HASTY_HOPS];
    if (entry->generation != paths->generation || entry->class.dscp != class->dscp ||
        !flow_equal(&entry->class.flow, &class->flow)) {
        const struct hop *hop = paths_find_hop(paths, key);
        *entry = (struct hasty_hop){*class, paths->generation, hop ? paths_hint(paths, hop) : 0};
    }
    return entry->hint;
}

static enum frame_fate return_to_sender(const struct paths *paths, uint8_t *frame)
{
    static const uint8_t none[MAC_SIZE];
    if (frame[0] & 1 || memcmp(frame, none, MAC_SIZE) == 0)
        return FRAME_UNREACHABLE;
    memcpy(frame + MAC_SIZE, paths->device.mac, MAC_SIZE);
    return FRAME_READY;
}

enum frame_fate next_hop_address_in_haste(struct pillion_worker *worker,
                                          const struct tcp_frame *frame)
{
    struct paths *paths = &worker->paths;
    struct route_key key = {.flow = segment_written_flow(frame->data)};
    struct route_key class;

    /* A policy's refusal, and the program's own routes, cost no query. */
    if (allowance_take(&worker->hasty_hops.lookups, worker->hasty_hops.lookups_a_second,
                       worker->now) ||
        !paths->rules.are_known || !ipsec_allows_clear(&paths->ipsec, &key.flow) ||
        overrides_find(&paths->private_routes, &key.flow.remote))
        return next_hop_address(worker, frame, false);
    key.dscp = next_hop_written_dscp(frame->data, &key.flow);
    if (!find_class(paths, &key, &class))
        return return_to_sender(paths, frame->data);

    uint32_t hint = find_hint(worker, &key, &class);
    const struct hop *hop = paths_follow_hint(paths, hint);
    if (!hop)
        return FRAME_UNREACHABLE;
    /* Without a gateway, the hop is another peer's. One on our link has just shown its address. */
    if (!hop->terms.is_gateway && hop->terms.way != HOP_ENCAPSULATE)
        return return_to_sender(paths, frame->data);
    struct tcp_frame hinted = {.data = frame->data, .length = frame->length, .route_hint = &hint};
    return next_hop_address(worker, &hinted, false);
}
