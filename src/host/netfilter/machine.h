/* SPDX-License-Identifier: MIT */
/* nftables' register machine, as it runs one rule on a probe. */
#pragma once

#include "host/netfilter/walk.h"

#include <linux/netfilter/nf_tables.h>

struct machine {
    struct walk *walk;
    const struct nlattr *data; /* the running expression's attributes */
    struct partial registers;
    enum match match; /* of the expressions so far */
    bool has_ended;
    unsigned onward; /* where the probe goes if the rule matches */
    bool has_effect;
    enum bypass_effect effect;
};

static inline const struct nlattr *machine_field(const struct machine *machine, uint16_t type)
{
    return netlink_find_nested(machine->data, type);
}

static inline uint32_t machine_number(const struct machine *machine, uint16_t type)
{
    return attribute_number(machine_field(machine, type));
}

/* Where the register that an attribute names begins, or -1 if `size` bytes do not fit there. */
static inline int machine_register(const struct machine *machine, uint16_t type, size_t size)
{
    size_t number = machine_number(machine, type);
    size_t at = number < NFT_REG32_00 ? number * NFT_REG_SIZE
                                      : NFT_REG_SIZE + (number - NFT_REG32_00) * NFT_REG32_SIZE;
    return at + size <= PARTIAL_SIZE ? (int)at : -1;
}

static inline void machine_forget(struct machine *machine)
{
    memset(machine->registers.knowledge, BYTE_UNKNOWN, PARTIAL_SIZE);
}

/* A rule is reported for the gravest thing that it does. */
static inline void machine_affect(struct machine *machine, enum bypass_effect effect)
{
    if (!machine->has_effect || effect > machine->effect)
        machine->effect = effect;
    machine->has_effect = true;
}

/* loads.c: the expressions that fill registers from the probe. */
void machine_payload(struct machine *machine);
void machine_meta(struct machine *machine);
void machine_conntrack(struct machine *machine);
void machine_fib(struct machine *machine);
void machine_bitwise(struct machine *machine);
