/* SPDX-License-Identifier: MIT */
#include "host/xdp_tx.h"

#include "host/ethtool.h"

#include <linux/ethtool.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* The kernel writes all that there are. A veth has up to 4096 queues, and 11 for each. */
    MOST_STATISTICS = 16 * 4096
};

static bool ends_with(const char name[ETH_GSTRING_LEN], const char *end)
{
    const size_t length = strnlen(name, ETH_GSTRING_LEN);
    return length >= strlen(end) && memcmp(name + length - strlen(end), end, strlen(end)) == 0;
}

static bool read_statistics(const char *device, uint64_t *arrived, uint64_t *lost)
{
    struct ethtool_gstrings *names =
        malloc(sizeof(*names) + (size_t)MOST_STATISTICS * ETH_GSTRING_LEN);
    struct ethtool_stats *values = malloc(sizeof(*values) + MOST_STATISTICS * sizeof(uint64_t));
    bool is_read = names && values;

    if (is_read) {
        *names = (struct ethtool_gstrings){.cmd = ETHTOOL_GSTRINGS, .string_set = ETH_SS_STATS};
        *values = (struct ethtool_stats){.cmd = ETHTOOL_GSTATS};
        is_read = ask_driver(device, names) && ask_driver(device, values) &&
                  names->len == values->n_stats;
    }
    *arrived = *lost = 0;
    for (size_t i = 0; is_read && i < names->len; i++) {
        const char *name = (const char *)names->data + i * ETH_GSTRING_LEN;
        *arrived += ends_with(name, "_xdp_tx") ? values->data[i] : 0;
        *lost += ends_with(name, "_xdp_tx_errors") ? values->data[i] : 0;
    }
    free(names);
    free(values);
    return is_read;
}

void xdp_tx_watch_start(struct xdp_tx_watch *watch, const char *device, bool is_native)
{
    struct ethtool_drvinfo driver = {.cmd = ETHTOOL_GDRVINFO};
    const bool is_veth = ask_driver(device, &driver) && strcmp(driver.driver, "veth") == 0;
    const bool may_be_lost = is_native && is_veth;

    *watch = (struct xdp_tx_watch){.may_be_lost = may_be_lost};
    xdp_tx_watch_update(watch, device);
    watch->arrives = !may_be_lost;
}

void xdp_tx_watch_update(struct xdp_tx_watch *watch, const char *device)
{
    uint64_t arrived;
    uint64_t lost;

    if (!watch->may_be_lost)
        return;
    if (!read_statistics(device, &arrived, &lost)) {
        watch->arrives = false;
        return;
    }
    /* Losses beside arrivals are those of a full ring, which the worker's frames would meet too. */
    if (arrived != watch->arrived || lost != watch->lost)
        watch->arrives = arrived > watch->arrived;
    watch->arrived = arrived;
    watch->lost = lost;
}
