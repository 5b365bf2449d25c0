/* SPDX-License-Identifier: MIT */
#include "runtime/owners.h"

static bool has_queue(const struct owners *owners, unsigned queue)
{
    return queue - owners->first_queue < owners->queue_count;
}

static unsigned worker_of(const struct owners *owners, unsigned queue)
{
    return (queue - owners->first_queue) % owners->workers;
}

static bool table_reaches(const struct owners *owners, unsigned worker)
{
    for (uint32_t i = 0; i < owners->rss.table_size; i++)
        if (has_queue(owners, owners->rss.table[i]) &&
            worker_of(owners, owners->rss.table[i]) == worker)
            return true;
    return false;
}

void owners_follow_rss(struct owners *owners)
{
    owners->follows_rss = true;
    for (unsigned worker = 0; worker < owners->workers && owners->follows_rss; worker++)
        owners->follows_rss = table_reaches(owners, worker);
}

static unsigned queue_of(const struct rss *rss, const struct flow *flow)
{
    return rss->table[toeplitz_hash(rss->key, flow) % rss->table_size];
}

unsigned owners_find(const struct owners *owners, const struct flow *flow)
{
    if (owners->workers == 1)
        return 0;
    if (owners->follows_rss) {
        unsigned queue = queue_of(&owners->rss, flow);
        if (has_queue(owners, queue))
            return worker_of(owners, queue);
    }
    return flow_hash(&owners->key, flow) % owners->workers;
}

bool owners_is_direct(const struct owners *owners, const struct flow *flow, unsigned worker)
{
    if (!owners->follows_rss)
        return owners_find(owners, flow) == worker;
    unsigned queue = queue_of(&owners->rss, flow);
    return has_queue(owners, queue) && worker_of(owners, queue) == worker;
}
