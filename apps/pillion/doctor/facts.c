/* SPDX-License-Identifier: MIT */
#include "pillion/doctor/facts.h"

#include <errno.h>
#include <linux/ethtool.h>
#include <stdio.h>

#include "host/generic_netlink.h"
#include "pillion/doctor/findings.h"
#include "xdp/explain.h"
#include "xdp/find.h"

enum {
    /* From linux/netdev.h, of Linux 6.3. */
    NETDEV_GET_DEVICE = 1,
    NETDEV_IFINDEX = 1,
    NETDEV_XDP_FEATURES = 3,
    MAX_OFFLOADS = 256,
};

static int take_features(const struct nlmsghdr *message, void *context)
{
    struct facts *facts = context;
    const struct nlattr *features = netlink_find(message, GENL_HDRLEN, NETDEV_XDP_FEATURES);
    facts->tells_features = features != NULL;
    facts->features = features ? mnl_attr_get_u64(features) : 0;
    return MNL_CB_OK;
}

static void read_driver(struct facts *facts)
{
    struct ethtool_drvinfo info = {.cmd = ETHTOOL_GDRVINFO};
    snprintf(facts->driver, sizeof(facts->driver), "%.31s",
             ask_driver(facts->device.name, &info) ? info.driver : "its driver");

    struct generic_netlink *netdev = generic_netlink_open("netdev");
    if (!netdev)
        return;
    mnl_attr_put_u32(generic_netlink_begin(netdev, NETDEV_GET_DEVICE, 0), NETDEV_IFINDEX,
                     (uint32_t)facts->device.index);
    netlink_ask(&netdev->netlink, take_features, facts);
    generic_netlink_close(netdev);
}

static void read_offloads(const char *device, struct offloads *offloads)
{
    static union {
        struct ethtool_gstrings names;
        char room[sizeof(struct ethtool_gstrings) + MAX_OFFLOADS * ETH_GSTRING_LEN];
    } strings;
    union {
        struct ethtool_sset_info sizes;
        struct ethtool_gfeatures states;
        uint32_t room[2 + MAX_OFFLOADS / 32 * 4];
    } answer = {.sizes = {.cmd = ETHTOOL_GSSET_INFO, .sset_mask = 1 << ETH_SS_FEATURES}};
    const struct {
        const char *name;
        bool *is_on;
    } wanted[] = {
        {"rx-lro", &offloads->lro},
        {"rx-gro-hw", &offloads->hardware_gro},
        {"rx-gro", &offloads->gro},
        {"tx-tcp-segmentation", &offloads->tso},
        {"rx-vlan-hw-parse", &offloads->strips_vlan_tags},
        {"rx-vlan-stag-hw-parse", &offloads->strips_outer_tags},
        {"rx-vlan-filter", &offloads->filters_vlans},
    };

    /* The kernel writes all the names, however little room there is. */
    if (!ask_driver(device, &answer) || answer.sizes.data[0] > MAX_OFFLOADS)
        return;
    strings.names = (struct ethtool_gstrings){ETHTOOL_GSTRINGS, ETH_SS_FEATURES, 0};
    answer.states = (struct ethtool_gfeatures){ETHTOOL_GFEATURES, MAX_OFFLOADS / 32};
    offloads->are_known = ask_driver(device, &strings) && ask_driver(device, &answer);
    for (uint32_t bit = 0; offloads->are_known && bit < strings.names.len; bit++)
        for (size_t i = 0; i < sizeof(wanted) / sizeof(*wanted); i++)
            if (strcmp((char *)strings.names.data + bit * ETH_GSTRING_LEN, wanted[i].name) == 0)
                *wanted[i].is_on = answer.states.features[bit / 32].active >> bit % 32 & 1;
}

static int take_upper(const struct nlmsghdr *message, void *context)
{
    struct facts *facts = context;
    const size_t header = sizeof(struct ifinfomsg);
    const struct nlattr *lower = netlink_find(message, header, IFLA_LINK);
    const struct nlattr *name = netlink_find(message, header, IFLA_IFNAME);
    const char *kind = stacking_parse(message).kind;

    if (!kind || !name || !lower || (int)mnl_attr_get_u32(lower) != facts->device.index ||
        netlink_find(message, header, IFLA_LINK_NETNSID))
        return MNL_CB_OK;
    facts->has_vlans |= strcmp(kind, "vlan") == 0;
    if (generic_netlink_nested_u32(netlink_find(message, header, IFLA_XDP), IFLA_XDP_PROG_ID, 0))
        snprintf(facts->upper_with_xdp, IF_NAMESIZE, "%s", mnl_attr_get_str(name));
    return MNL_CB_OK;
}

static int read_link(struct facts *facts, int ifindex)
{
    static struct netlink netlink;
    int error = netlink_open(&netlink, 0);
    if (!error)
        error = device_read(&netlink, ifindex, &facts->device);
    if (!error)
        error = device_read_addresses(&netlink, ifindex, &facts->addresses);
    if (!error) {
        netlink_begin(&netlink, RTM_GETLINK, NLM_F_DUMP, sizeof(struct ifinfomsg));
        error = netlink_ask(&netlink, take_upper, facts);
    }
    netlink_close(&netlink);
    return error == -EINTR ? 0 : error;
}

static void read_occupant(struct facts *facts)
{
    const struct pipeline_config config = {.ifindex = facts->device.index};
    struct pipeline_loan unused;
    struct parts parts;

    occupant_find_link(config.ifindex, &facts->occupant);
    const int error = find_parts(&config, &facts->occupant, &parts, &unused);
    facts->pipeline_stays = !error && parts_stay(&parts);
    if (error == -EPROTO)
        explain_unknown(facts->word, &parts, facts->unknown_pipeline);
    parts_close(&parts);
}

int facts_read(struct facts *facts, int ifindex)
{
    const char *name = facts->device.name;
    int error = read_link(facts, ifindex);
    if (error)
        return error;
    if (sched_getaffinity(0, sizeof(facts->cpus), &facts->cpus) < 0)
        return -errno;
    shell_word(name, facts->word, sizeof(facts->word));
    facts->stacking = stacking_read(name);
    if (occupant_find(ifindex, &facts->occupant) == -EBUSY)
        read_occupant(facts);

    read_driver(facts);
    read_offloads(name, &facts->offloads);
    facts->is_virtual = device_is_virtual(name);
    facts->channels = device_channels(name);
    facts->has_rss = device_read_rss(name, &facts->rss);
    interrupts_find("/", &facts->device, facts->interrupts,
                    min_u32(facts->channels.receive, PIPELINE_MAX_QUEUES));
    return 0;
}
