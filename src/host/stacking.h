/* SPDX-License-Identifier: MIT */
/* How an interface is stacked on others, or others on it. */
#pragma once

#include <net/if.h>
#include <stdbool.h>

struct stacking {
    /*
     * Such as "macvlan", if its frames come up from another device; else NULL. Only generic XDP
     * can steer them, and GRO down there may have merged them and left the checksum unfinished.
     */
    const char *kind;
    unsigned queues; /* with a kind: those that can both receive and send */
    unsigned receive_queues;
    unsigned parent;      /* its index, if it has one in this namespace */
    bool keeps_vlan_tags; /* a VLAN device with reorder_hdr off */
    /* Such as "bridge", if it is a port whose master takes all its frames; else NULL. */
    const char *master_kind;
    char master[IF_NAMESIZE];
};

struct nlmsghdr;

/* From an RTM_NEWLINK message. */
struct stacking stacking_parse(const struct nlmsghdr *link);
/* All zero if the kernel cannot be asked. */
struct stacking stacking_read(const char *name);
