/* SPDX-License-Identifier: MIT */
#include "host/overrides.h"

static bool is_same(const struct prefix *a, const struct prefix *b)
{
    return a->bits == b->bits && prefix_holds(a, &b->address);
}

bool overrides_add(struct overrides *overrides, const struct override *entry)
{
    uint32_t at = 0;
    while (at < overrides->count && !is_same(&overrides->entries[at].prefix, &entry->prefix))
        at++;
    if (at == OVERRIDES_MAX)
        return false;
    overrides->entries[at] = *entry;
    overrides->count += at == overrides->count;
    return true;
}

const struct override *overrides_find(const struct overrides *overrides,
                                      const struct ip_address *address)
{
    const struct override *best = NULL;
    for (uint32_t at = 0; at < overrides->count; at++) {
        const struct override *entry = &overrides->entries[at];
        if ((!best || entry->prefix.bits > best->prefix.bits) &&
            prefix_holds(&entry->prefix, address))
            best = entry;
    }
    return best;
}
