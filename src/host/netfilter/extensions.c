/* SPDX-License-Identifier: MIT */
/* What iptables' matches and targets do with a probe. */
#include "host/netfilter/walk.h"

#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/xt_addrtype.h>
#include <linux/netfilter/xt_conntrack.h>
#include <linux/netfilter/xt_multiport.h>
#include <linux/netfilter/xt_state.h>
#include <linux/netfilter/xt_tcpudp.h>

/* `names` has a space before and after each. */
static bool is_among(const char *name, const char *names)
{
    size_t length = strlen(name);
    for (const char *at = names; at[1]; at = strchr(at + 1, ' '))
        if (strncmp(at + 1, name, length) == 0 && at[1 + length] == ' ')
            return true;
    return false;
}

static enum match port_within(const struct probe *probe, bool is_source, uint16_t low,
                              uint16_t high)
{
    if (low == 0 && high == UINT16_MAX)
        return MATCH_YES;
    if (is_source != probe->outgoing || probe->port == 0)
        return MATCH_MAYBE;
    return match_if(probe->port >= low && probe->port <= high);
}

static enum match match_tcp(const struct probe *probe, const struct xt_tcp *tcp)
{
    uint8_t flags = probe->opening ? SEGMENT_SYN : SEGMENT_ACK;
    enum match source = match_unless(port_within(probe, true, tcp->spts[0], tcp->spts[1]),
                                     tcp->invflags & XT_TCP_INV_SRCPT);
    enum match destination = match_unless(port_within(probe, false, tcp->dpts[0], tcp->dpts[1]),
                                          tcp->invflags & XT_TCP_INV_DSTPT);
    enum match flagged = match_unless(match_if((flags & tcp->flg_mask) == tcp->flg_cmp),
                                      tcp->invflags & XT_TCP_INV_FLAGS);
    return match_both(match_both(source, destination),
                      match_both(flagged, tcp->option ? MATCH_MAYBE : MATCH_YES));
}

static enum match match_ports(const struct probe *probe, const struct xt_multiport_v1 *list)
{
    enum match found = MATCH_NO;
    for (unsigned i = 0; i < list->count && i < XT_MULTI_PORTS; i++) {
        uint16_t low = list->ports[i];
        i += list->pflags[i] && i + 1 < XT_MULTI_PORTS;
        for (int is_source = 0; is_source <= 1; is_source++) {
            enum match match = port_within(probe, is_source, low, list->ports[i]);
            if (list->flags != (is_source ? XT_MULTIPORT_DESTINATION : XT_MULTIPORT_SOURCE) &&
                match > found)
                found = match;
        }
    }
    return match_unless(found, list->invert);
}

static enum match has_state(const struct probe *probe, unsigned states)
{
    return match_if(states & NF_CT_STATE_BIT(probe->opening ? IP_CT_NEW : IP_CT_ESTABLISHED));
}

static enum match match_conntrack(const struct probe *probe, const struct xt_conntrack_mtinfo2 *ct)
{
    enum match rest = ct->match_flags & ~(XT_CONNTRACK_STATE | XT_CONNTRACK_STATE_ALIAS)
                          ? MATCH_MAYBE
                          : MATCH_YES;
    if (!(ct->match_flags & XT_CONNTRACK_STATE))
        return rest;
    return match_both(rest, match_unless(has_state(probe, ct->state_mask),
                                         ct->invert_flags & XT_CONNTRACK_STATE));
}

static enum match match_address_type(const struct probe *probe,
                                     const struct xt_addrtype_info_v1 *types)
{
    uint16_t ours = probe->outgoing ? types->source : types->dest;
    uint16_t theirs = probe->outgoing ? types->dest : types->source;
    bool inverted =
        types->flags & (probe->outgoing ? XT_ADDRTYPE_INVERT_SOURCE : XT_ADDRTYPE_INVERT_DEST);
    return match_both(ours ? match_unless(match_if(ours & XT_ADDRTYPE_LOCAL), inverted) : MATCH_YES,
                      theirs ? MATCH_MAYBE : MATCH_YES);
}

enum match extension_match(const struct probe *probe, const char *name, unsigned revision,
                           const void *data, size_t size)
{
    /* A copy is aligned, and long enough for each. */
    union {
        struct xt_tcp tcp;
        struct xt_multiport_v1 ports;
        struct xt_state_info state;
        struct xt_conntrack_mtinfo2 conntrack; /* revision 3 only appends to it */
        struct xt_addrtype_info_v1 types;
    } info;
    memset(&info, 0, sizeof(info));
    if (data)
        memcpy(&info, data, min_u64(size, sizeof(info)));

    if (strcmp(name, "tcp") == 0)
        return match_tcp(probe, &info.tcp);
    if (strcmp(name, "multiport") == 0 && revision == 1)
        return match_ports(probe, &info.ports);
    if (strcmp(name, "state") == 0)
        return has_state(probe, info.state.statemask);
    if (strcmp(name, "conntrack") == 0 && (revision == 2 || revision == 3))
        return match_conntrack(probe, &info.conntrack);
    if (strcmp(name, "addrtype") == 0 && revision == 1)
        return match_address_type(probe, &info.types);
    if (strcmp(name, "comment") == 0)
        return MATCH_YES;
    /* IPv6's routing and fragment headers, which XDP leaves to Linux. */
    return is_among(name, " rt frag ") ? MATCH_NO : MATCH_MAYBE;
}

unsigned extension_target(struct walk *walk, const char *name)
{
    static const struct {
        const char *names;
        enum bypass_effect effect;
        unsigned onward;
    } kinds[] = {
        {" REJECT ", BYPASS_DROPS, 0},
        {" NFQUEUE SYNPROXY ", BYPASS_FILTERS, 0},
        {" DNAT SNAT REDIRECT NETMAP TPROXY ", BYPASS_REDIRECTS, 0},
        {" LOG NFLOG AUDIT TEE ", BYPASS_LOGS, TO_NEXT_RULE},
    };
    if (is_among(name, " CT NOTRACK TRACE CHECKSUM "))
        return TO_NEXT_RULE;
    for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++) {
        if (is_among(name, kinds[i].names)) {
            walk_report(walk, kinds[i].effect);
            return kinds[i].onward;
        }
    }
    walk_report(walk, BYPASS_CHANGES);
    return TO_NEXT_RULE;
}
