/* SPDX-License-Identifier: MIT */
#include "host/ipsec.h"

#include "wire/segment.h"

#include <errno.h>
#include <linux/xfrm.h>
#include <stddef.h>

/* Room for the thousands of notices that a flush or a daemon's start brings. */
enum {
    NOTICE_BUFFER = 8 << 20
};

static struct ipsec_side side_of(uint16_t family, const xfrm_address_t *address, unsigned bits,
                                 uint16_t port, uint16_t mask)
{
    struct ip_address ip = family == AF_INET ? ip_from_v4(address) : ip_from_v6(address);
    return (struct ipsec_side){prefix_of(&ip, bits), be16toh(port), be16toh(mask)};
}

static void remove_policy(struct ipsec *ipsec, uint32_t index)
{
    for (uint32_t at = ipsec->count; at-- > 0;)
        if (ipsec->policies[at].index == index)
            ipsec->policies[at] = ipsec->policies[--ipsec->count];
}

static uint8_t read_type(const struct nlmsghdr *message, size_t header_size)
{
    const struct nlattr *type = netlink_find(message, header_size, XFRMA_POLICY_TYPE);
    return type ? *(const uint8_t *)mnl_attr_get_payload(type) : XFRM_POLICY_TYPE_MAIN;
}

/* Our flows are not marked, forwarded, a socket's own, or sent through an xfrm interface. */
static bool may_apply(const struct ipsec *ipsec, const struct nlmsghdr *message,
                      const struct xfrm_userpolicy_info *info)
{
    const struct nlattr *mark = netlink_find(message, sizeof(*info), XFRMA_MARK);
    return info->dir <= XFRM_POLICY_OUT &&
           (info->sel.proto == 0 || info->sel.proto == IP_PROTOCOL_TCP) &&
           (info->sel.ifindex == 0 || info->sel.ifindex == ipsec->ifindex) &&
           !(mark && ((const struct xfrm_mark *)mnl_attr_get_payload(mark))->v) &&
           !netlink_find(message, sizeof(*info), XFRMA_IF_ID);
}

static void add_policy(struct ipsec *ipsec, const struct nlmsghdr *message)
{
    struct xfrm_userpolicy_info info; /* netlink aligns it to only four bytes */
    memcpy(&info, mnl_nlmsg_get_payload(message), sizeof(info));
    remove_policy(ipsec, info.index);
    if (!may_apply(ipsec, message, &info))
        return;
    if (ipsec->count == IPSEC_MAX_POLICIES) {
        ipsec->is_incomplete = true;
        return;
    }
    const struct xfrm_selector *is = &info.sel;
    struct ipsec_side from =
        side_of(is->family, &is->saddr, is->prefixlen_s, is->sport, is->sport_mask);
    struct ipsec_side to =
        side_of(is->family, &is->daddr, is->prefixlen_d, is->dport, is->dport_mask);
    ipsec->policies[ipsec->count++] = (struct ipsec_policy){
        .local = info.dir == XFRM_POLICY_OUT ? from : to,
        .remote = info.dir == XFRM_POLICY_OUT ? to : from,
        .index = info.index,
        .priority = info.priority,
        .direction = info.dir,
        .type = read_type(message, sizeof(info)),
        .allows_clear =
            info.action == XFRM_POLICY_ALLOW && !netlink_find(message, sizeof(info), XFRMA_TMPL),
    };
}

static void remove_described(struct ipsec *ipsec, const void *description)
{
    struct xfrm_userpolicy_info info;
    memcpy(&info, description, sizeof(info));
    remove_policy(ipsec, info.index);
}

static void remove_type(struct ipsec *ipsec, uint8_t type)
{
    for (uint32_t at = ipsec->count; at-- > 0;)
        if (ipsec->policies[at].type == type)
            ipsec->policies[at] = ipsec->policies[--ipsec->count];
}

static int read_message(const struct nlmsghdr *message, void *context)
{
    struct ipsec *ipsec = context;
    const uint8_t *payload = mnl_nlmsg_get_payload(message);
    uint16_t type = message->nlmsg_type;

    if (type == XFRM_MSG_NEWPOLICY || type == XFRM_MSG_UPDPOLICY) {
        add_policy(ipsec, message);
    } else if (type == XFRM_MSG_DELPOLICY) {
        const struct nlattr *policy =
            netlink_find(message, sizeof(struct xfrm_userpolicy_id), XFRMA_POLICY);
        if (policy)
            remove_described(ipsec, mnl_attr_get_payload(policy));
    } else if (type == XFRM_MSG_POLEXPIRE && payload[offsetof(struct xfrm_user_polexpire, hard)]) {
        remove_described(ipsec, payload);
    } else if (type == XFRM_MSG_FLUSHPOLICY) {
        remove_type(ipsec, read_type(message, 0));
    } else if (type == XFRM_MSG_GETDEFAULT) {
        const struct xfrm_userpolicy_default *defaults = (const void *)payload;
        ipsec->blocks_by_default[XFRM_POLICY_IN] = defaults->in == XFRM_USERPOLICY_BLOCK;
        ipsec->blocks_by_default[XFRM_POLICY_OUT] = defaults->out == XFRM_USERPOLICY_BLOCK;
    }
    return MNL_CB_OK;
}

/* Without the capability, what is known stays. */
static void read_all(struct ipsec *ipsec, struct netlink *scratch)
{
    int error = netlink_open_bus(scratch, NETLINK_XFRM, 0);
    if (!error) {
        netlink_begin(scratch, XFRM_MSG_GETDEFAULT, 0, sizeof(struct xfrm_userpolicy_default));
        error = netlink_ask(scratch, read_message, ipsec);
    }
    if (!error) {
        ipsec->count = 0;
        ipsec->is_incomplete = false;
        netlink_begin(scratch, XFRM_MSG_GETPOLICY, NLM_F_DUMP, 0);
        error = netlink_ask(scratch, read_message, ipsec);
    }
    ipsec->is_incomplete |= error != 0;
    netlink_close(scratch);
}

void ipsec_open(struct ipsec *ipsec, int ifindex, struct netlink *scratch)
{
    ipsec->ifindex = ifindex;
    int error = netlink_open_bus(&ipsec->notices, NETLINK_XFRM,
                                 NETLINK_GROUP(XFRMNLGRP_POLICY) | NETLINK_GROUP(XFRMNLGRP_EXPIRE));
    if (error) {
        ipsec->is_incomplete = error != -EPROTONOSUPPORT;
        return;
    }
    int size = NOTICE_BUFFER;
    int socket = mnl_socket_get_fd(ipsec->notices.socket);
    if (setsockopt(socket, SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof(size)) < 0)
        setsockopt(socket, SOL_SOCKET, SO_RCVBUF, &size, sizeof(size));
    read_all(ipsec, scratch);
}

void ipsec_close(struct ipsec *ipsec)
{
    netlink_close(&ipsec->notices);
}

bool ipsec_follow(struct ipsec *ipsec, struct netlink *scratch)
{
    if (!ipsec->notices.socket)
        return false;
    enum notices notices = netlink_take_notices(&ipsec->notices, read_message, ipsec);
    if (notices >= NOTICES_STILL_LOST)
        read_all(ipsec, scratch);
    return notices != NOTICES_NONE;
}

/* An unknown port is taken to be the one that rules out clear text. */
static bool side_matches(const struct ipsec_side *side, const struct ip_address *address,
                         uint16_t port, bool allows_clear)
{
    bool port_matches =
        port ? ((port ^ side->port) & side->port_mask) == 0 : side->port_mask == 0 || !allows_clear;
    return port_matches && prefix_holds(&side->prefix, address);
}

static bool allows_clear(const struct ipsec *ipsec, const struct flow *flow, uint8_t direction)
{
    const struct ipsec_policy *best = NULL;
    for (uint32_t at = 0; at < ipsec->count; at++) {
        const struct ipsec_policy *policy = &ipsec->policies[at];
        if (policy->direction != direction ||
            !side_matches(&policy->remote, &flow->remote, flow->remote_port,
                          policy->allows_clear) ||
            !side_matches(&policy->local, &flow->local, flow->local_port, policy->allows_clear))
            continue;
        /* A sub-policy applies on top of the main one. Among equals, the stricter wins here. */
        if (policy->type != XFRM_POLICY_TYPE_MAIN) {
            if (!policy->allows_clear)
                return false;
        } else if (!best || policy->priority < best->priority ||
                   (policy->priority == best->priority && !policy->allows_clear)) {
            best = policy;
        }
    }
    return best ? best->allows_clear : !ipsec->blocks_by_default[direction];
}

bool ipsec_allows_clear(const struct ipsec *ipsec, const struct flow *flow)
{
    return allows_clear(ipsec, flow, XFRM_POLICY_OUT) && allows_clear(ipsec, flow, XFRM_POLICY_IN);
}
