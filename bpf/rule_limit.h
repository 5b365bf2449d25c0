/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Rate limits. A bucket is one word that all CPUs share: the time until which what has passed is
 * paid for. A packet that is refused writes nothing, so a flood moves no cache line.
 */
#pragma once

#include "rule_hash.h"
#include "rule_match.h"

#include <linux/bpf.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, RULE_SLOTS + 1);
    __type(key, __u32);
    __type(value, struct rule_bucket);
} rule_buckets SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE); /* which puts each set in one cache line */
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct rule_source_set);
} rule_sources SEC(".maps");

static __always_inline __u64 ticks_now(void)
{
    return bpf_ktime_get_ns() * RULE_TICKS_PER_NS;
}

/*
 * The clock wraps after two years, so more than can have been run up is a time in the past. Just
 * before that, an unused bucket's 0 would seem to lie ahead.
 */
static __always_inline __u64 debt_of(__u64 paid_until, __u64 now, __u64 tolerance)
{
    const __u64 debt = paid_until - now;
    return !paid_until || debt > tolerance + 3600 * RULE_TICKS_PER_SECOND ? 0 : debt;
}

/* CPUs that race may each pass a packet too many, which later packets pay for. */
static __always_inline bool pay(__u64 *paid_until, __u64 now, __u64 interval, __u64 tolerance)
{
    const __u64 seen = *(volatile __u64 *)paid_until;
    const __u64 debt = debt_of(seen, now, tolerance);

    if (debt > tolerance)
        return false;
    if (debt || __sync_val_compare_and_swap(paid_until, seen, now + interval) != seen)
        __sync_fetch_and_add(paid_until, interval);
    return true;
}

static __always_inline bool pay_in_slot(__u32 slot, __u64 interval, __u64 tolerance)
{
    struct rule_bucket *bucket = bpf_map_lookup_elem(&rule_buckets, &slot);
    return !bucket || pay(&bucket->paid_until, ticks_now(), interval, tolerance);
}

/* Of a word in network order. */
static __always_inline __u64 leading_bits(__u64 word, int bits)
{
    if (bits <= 0)
        return 0;
    return bits >= 64 ? word : word & bpf_cpu_to_be64(~0ULL << (64 - bits));
}

/*
 * A new source replaces the one of its set that owes least. So it is never refused for what others
 * sent, and a flood of spoofed sources displaces its own kind before any that is being limited.
 */
static __always_inline bool pay_in_set(struct rule_source_set *set, __u64 hash,
                                       const struct rule_entry *rule)
{
    const __u64 now = ticks_now();
    struct rule_source *source = &set->ways[0];
    __u64 least_debt = ~0ULL;

#pragma unroll
    for (int i = 0; i < RULE_SOURCE_WAYS; i++) {
        struct rule_source *way = &set->ways[i];
        if (way->hash == hash)
            return pay(&way->paid_until, now, rule->interval, rule->tolerance);
        const __u64 debt = debt_of(way->paid_until, now, RULE_MAX_BURST * RULE_TICKS_PER_SECOND);
        if (debt < least_debt) {
            least_debt = debt;
            source = way;
        }
    }
    source->paid_until = now + rule->interval;
    /* Whoever finds the new source must not find the old one's debt. */
    __sync_lock_test_and_set(&source->hash, hash);
    return true;
}

static __always_inline bool is_within_limit(const struct rule_bank *bank,
                                            const struct rule_entry *rule,
                                            const struct rule_subject *subject)
{
    if (!rule->is_per_source)
        return pay_in_slot(rule->slot, rule->interval, rule->tolerance);

    const __u32 ipv6 = subject->terms.facts & FACT_IPV6;
    const int bits = ipv6 ? rule->ipv6_bits : 96 + rule->ipv4_bits;
    const __u64 source[] = {leading_bits(subject->source[0], bits),
                            leading_bits(subject->source[1], bits - 64)};
    const __u64 hash = rule_hash(bank->key[0] ^ rule->salt, bank->key[1] ^ ipv6, source, 2);
    const __u32 index = hash & bank->source_set_mask;
    struct rule_source_set *set = bpf_map_lookup_elem(&rule_sources, &index);
    return !set || pay_in_set(set, hash, rule);
}
