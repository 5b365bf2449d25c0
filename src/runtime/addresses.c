/* SPDX-License-Identifier: MIT */
/*
 * A removed address stays steered for a while. It is often put back, and in the moment before we
 * steered it again, Linux would reset the connections that it has never heard of.
 */
#include "runtime/worker.h"

enum {
    GRACE_US = 10000000
};

static void forget(struct retired_addresses *retired, unsigned at)
{
    unsigned count = atomic_load_explicit(&retired->count, memory_order_relaxed) - 1;
    retired->entries[at] = retired->entries[count];
    atomic_store_explicit(&retired->count, count, memory_order_relaxed);
}

void stack_retire_address(struct pillion *stack, const struct ip_address *address)
{
    struct retired_addresses *retired = &stack->retired;
    for (unsigned at = retired->count; at-- > 0;)
        if (ip_equal(&retired->entries[at].address, address))
            forget(retired, at);
    if (retired->count == MAX_RETIRED_ADDRESSES)
        pipeline_remove_address(stack->pipeline, address);
    else
        retired->entries[retired->count++] =
            (struct retired_address){*address, monotonic_microseconds() + GRACE_US};
}

void stack_expire_addresses(struct pillion *stack, uint64_t now)
{
    struct retired_addresses *retired = &stack->retired;
    if (atomic_load_explicit(&retired->count, memory_order_relaxed) == 0)
        return;
    lock_take(&stack->lock);
    for (unsigned at = retired->count; at-- > 0;) {
        const struct retired_address *entry = &retired->entries[at];
        if (entry->until > now)
            continue;
        if (!address_list_has(&stack->addresses, &entry->address))
            pipeline_remove_address(stack->pipeline, &entry->address);
        forget(retired, at);
    }
    lock_release(&stack->lock);
}
