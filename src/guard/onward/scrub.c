/* SPDX-License-Identifier: MIT */
#include "guard/onward/scrub.h"

#include "guard/onward/maps.h"

#include <errno.h>
#include <stdlib.h>

enum {
    TALLIES = sizeof(struct scrub_counts) / sizeof(struct tally)
};

int scrub_read(const struct parts *parts, const struct edition *edition, struct scrub_bank *pairs)
{
    return onward_read_bank(parts, "scrub_banks", edition, pairs);
}

int scrub_replace(const struct parts *parts, struct edition *edition,
                  const struct scrub_bank *pairs)
{
    struct scrub_bank *old = malloc(sizeof(*old));
    int error = old ? scrub_read(parts, edition, old) : -ENOMEM;

    for (uint32_t dirty = 0; !error && dirty < SCRUB_VLAN_IDS; dirty++)
        if (pairs->routes[dirty].clean && !old->routes[dirty].clean)
            error = onward_clear_tallies(parts_map(parts, "scrub_counts"), dirty, TALLIES);
    free(old);
    return error ? error : onward_switch_bank(parts, "scrub_banks", edition, pairs);
}

int scrub_read_counts(const struct parts *parts, uint16_t dirty, struct scrub_counts *counts)
{
    struct tally sums[TALLIES] = {0};
    const int error = onward_sum_tallies(parts_map(parts, "scrub_counts"), dirty, sums, TALLIES);

    *counts = (struct scrub_counts){.sent = sums[0], .passed = sums[1]};
    return error;
}

bool scrub_is_empty(const struct scrub_bank *pairs)
{
    for (unsigned dirty = 0; dirty < SCRUB_VLAN_IDS; dirty++)
        if (pairs->routes[dirty].clean)
            return false;
    return true;
}

static bool refuse_loop(unsigned both, unsigned dirty, unsigned clean, char *why)
{
    return onward_refuse(why,
                         "VLAN %u would be both dirty and clean, so frames could loop; choose "
                         "another, or first delete the pair %u %u",
                         both, dirty, clean);
}

bool scrub_put(struct scrub_bank *pairs, const struct scrub_pair *pair,
               char why[ONWARD_MESSAGE_SIZE])
{
    const unsigned clean = pair->route.clean;

    if (clean == pair->dirty)
        return onward_refuse(why,
                             "VLAN %u would be both dirty and clean, so frames could loop; give "
                             "two different VLANs",
                             clean);
    if (pairs->routes[clean].clean)
        return refuse_loop(clean, clean, pairs->routes[clean].clean, why);
    for (unsigned dirty = 0; dirty < SCRUB_VLAN_IDS; dirty++)
        if (pairs->routes[dirty].clean == pair->dirty)
            return refuse_loop(pair->dirty, dirty, pair->dirty, why);
    pairs->routes[pair->dirty] = pair->route;
    return true;
}
