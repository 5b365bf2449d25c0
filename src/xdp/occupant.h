/* SPDX-License-Identifier: MIT */
/* The XDP program that is already on an interface. */
#pragma once

#include "dispatcher_layout.h"

#include <linux/bpf.h>
#include <stdbool.h>
#include <stdint.h>

struct chained_program {
    uint32_t id;
    char name[BPF_OBJ_NAME_LEN];
};

/* Where Pillion's pipeline is behind a dispatcher, the occupant is the pipeline. */
struct occupant {
    uint32_t id;
    bool generic;
    /* The rest take CAP_SYS_ADMIN to find out, and are empty without it. */
    char name[BPF_OBJ_NAME_LEN];
    uint32_t link_id;                                /* 0 for a program attached by netlink */
    uint32_t dispatcher_id;                          /* 0 if there is none */
    struct chained_program others[DISPATCHER_SLOTS]; /* behind it, in no order */
    unsigned other_count;
};

/* 0 if the interface is free, -EBUSY with all but `link_id` filled in, or another error. */
int occupant_find(int ifindex, struct occupant *occupant);
void occupant_find_link(int ifindex, struct occupant *occupant);

/* Whether a link holds it, also one that is dying. False for a process with no privilege. */
bool occupant_has_link(int ifindex, const struct occupant *occupant);

bool occupant_is_pillion(const struct occupant *occupant);
/* One that has no pipeline behind it. */
bool occupant_is_dispatcher(const struct occupant *occupant);
