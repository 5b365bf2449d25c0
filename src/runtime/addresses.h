/* SPDX-License-Identifier: MIT */
/* Addresses that have left the interface, but are still steered. */
#pragma once

#include "wire/address.h"

#include <stdatomic.h>

enum {
    MAX_RETIRED_ADDRESSES = 256
};

struct retired_address {
    struct ip_address address;
    uint64_t until;
};

struct retired_addresses {
    atomic_uint count; /* read without the lock, to see whether it is worth taking */
    struct retired_address entries[MAX_RETIRED_ADDRESSES];
};

struct pillion;

/* Needs the stack's lock. */
void stack_retire_address(struct pillion *stack, const struct ip_address *address);
/* Takes it. No timer calls this: steering matters only while frames come, which wake a worker. */
void stack_expire_addresses(struct pillion *stack, uint64_t now);
