/* SPDX-License-Identifier: MIT */
#include "host/hops.h"

void hops_forget(struct hops *hops)
{
    hops->count = 0;
    if (++hops->generation == 0) {
        memset(hops->table, 0, sizeof(hops->table));
        hops->generation = 1;
    }
}

/* All hops with one address lie between this slot and the next free one. */
static struct hop *first_slot(struct hops *hops, const struct ip_address *address)
{
    return &hops->table[flow_hash(&hops->key, &(struct flow){.remote = *address}) % HOPS];
}

static struct hop *next_slot(struct hops *hops, const struct hop *hop)
{
    return &hops->table[(hop - hops->table + 1) % HOPS];
}

struct hop *hops_add(struct hops *hops, const struct ip_address *address,
                     const struct hop_terms *terms)
{
    struct hop *hop = first_slot(hops, address);
    for (; hop->generation == hops->generation; hop = next_slot(hops, hop))
        if (ip_equal(&hop->neighbour.address, address) &&
            memcmp(&hop->terms, terms, sizeof(*terms)) == 0)
            return hop;
    *hop = (struct hop){
        .neighbour.address = *address,
        .generation = hops->generation,
        .terms = *terms,
    };
    hops->count++;
    return hop;
}

void hop_set_neighbour(struct hop *hop, const struct neighbour *neighbour)
{
    hop->neighbour = *neighbour;
    hop->longest_ready_frame =
        neighbour->state == NEIGHBOUR_VALID ? ETHERNET_HEADER + hop->terms.mtu : 0;
}

enum hop_news hops_update(struct hops *hops, const struct neighbour *neighbour)
{
    enum hop_news news = HOP_UNKNOWN;
    for (struct hop *hop = first_slot(hops, &neighbour->address);
         hop->generation == hops->generation; hop = next_slot(hops, hop)) {
        if (hop->terms.way != HOP_DIRECT || !ip_equal(&hop->neighbour.address, &neighbour->address))
            continue;
        if (hop->terms.is_gateway &&
            (hop->neighbour.state == NEIGHBOUR_FAILED || neighbour->state == NEIGHBOUR_FAILED))
            news = HOP_GATEWAY_FAILED_OR_RETURNED;
        else if (news == HOP_UNKNOWN)
            news = HOP_UPDATED;
        hop_set_neighbour(hop, neighbour);
    }
    return news;
}
