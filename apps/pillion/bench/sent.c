/* SPDX-License-Identifier: MIT */
#include "pillion/bench/sent.h"

#include <linux/ethtool.h>
#include <stdlib.h>

#include "host/ethtool.h"

enum {
    /* The kernel writes all that the driver has by then, however little room there is. */
    SPARE_STATISTICS = 1 << 16
};

static int take_packets(const struct nlmsghdr *message, void *packets)
{
    const struct nlattr *stats = netlink_find(message, sizeof(struct ifinfomsg), IFLA_STATS64);
    if (stats)
        memcpy(packets,
               (char *)mnl_attr_get_payload(stats) + offsetof(struct rtnl_link_stats64, tx_packets),
               sizeof(uint64_t));
    return MNL_CB_OK;
}

static uint64_t read_link(int ifindex)
{
    static struct netlink netlink;
    uint64_t packets = 0;

    if (netlink_open(&netlink, 0) == 0) {
        struct nlmsghdr *request =
            netlink_begin(&netlink, RTM_GETLINK, 0, sizeof(struct ifinfomsg));
        ((struct ifinfomsg *)mnl_nlmsg_get_payload(request))->ifi_index = ifindex;
        netlink_ask(&netlink, take_packets, &packets);
    }
    netlink_close(&netlink);
    return packets;
}

static bool counts_sent_frames(const char *statistic)
{
    static const char *const names[] = {
        "tx_packets",               /* igb, igc */
        "tx_pkts_nic",              /* ixgbe */
        "port.tx_unicast",          /* i40e */
        "tx_unicast.nic",           /* ice */
        "tx_packets_phy",           /* mlx4, mlx5 */
        "tx_vport_unicast_packets", /* mlx5's virtual functions, which do not see the port */
    };
    for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++)
        if (strncmp(statistic, names[i], ETH_GSTRING_LEN) == 0)
            return true;
    return false;
}

static uint64_t read_port(const char *device)
{
    struct ethtool_drvinfo info = {.cmd = ETHTOOL_GDRVINFO};
    if (!ask_driver(device, &info) || info.n_stats == 0)
        return 0;

    const size_t room = info.n_stats + SPARE_STATISTICS;
    struct ethtool_gstrings *names = calloc(1, sizeof(*names) + room * ETH_GSTRING_LEN);
    struct ethtool_stats *values = calloc(1, sizeof(*values) + room * sizeof(uint64_t));
    uint64_t most = 0;
    if (names && values) {
        *names = (struct ethtool_gstrings){ETHTOOL_GSTRINGS, ETH_SS_STATS, info.n_stats};
        *values = (struct ethtool_stats){ETHTOOL_GSTATS, info.n_stats};
        const bool is_told = ask_driver(device, names) && ask_driver(device, values);
        for (size_t i = 0; is_told && i < names->len && i < values->n_stats; i++)
            if (counts_sent_frames((char *)names->data + i * ETH_GSTRING_LEN) &&
                values->data[i] > most)
                most = values->data[i];
    }
    free(names);
    free(values);
    return most;
}

struct sent sent_read(const struct device *device)
{
    const uint64_t by_port = read_port(device->name);
    return (struct sent){.by_link = read_link(device->index), .by_port = by_port};
}

uint64_t sent_between(const struct sent *before, const struct sent *after)
{
    const uint64_t by_link =
        after->by_link > before->by_link ? after->by_link - before->by_link : 0;
    const uint64_t by_port =
        after->by_port > before->by_port ? after->by_port - before->by_port : 0;
    return by_link > by_port ? by_link : by_port;
}
