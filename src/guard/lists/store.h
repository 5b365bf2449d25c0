/* SPDX-License-Identifier: MIT */
/* The lists' maps in the kernel. Their owner can write anything there, so none of it is trusted. */
#pragma once

#include "guard/edition.h"
#include "guard/lists/items.h"

struct store {
    uint32_t capacity; /* 0 if the stage is off */
    struct edition edition;
    struct list_record *records;
    _Atomic uint64_t *drops;
    union list_word *index;
    struct list_bank *banks;
};

/* Close it also after a failure. Closing one that is all 0 is harmless. */
int store_open(struct store *store, const struct parts *parts);
void store_close(struct store *store);
uint64_t store_kernel_bytes(const struct store *store);

/* The rest need the edition's lock. */

/* What is in force and has not expired, with the names that it uses. `names` starts as all 0. */
int store_read(const struct store *store, struct items *items, struct list_bank *names);
/* Gives the new items counters, and leaves all in the order of the records that it wrote. */
int store_write(struct store *store, struct items *items, const struct list_bank *names,
                uint64_t trial_ns);
