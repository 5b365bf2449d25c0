/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The blocklist, the allowlist, and the sources that programs have blocked. The functions are
 * global so that each is verified once, not for each path through the parser.
 */
#pragma once

#include "ban_layout.h"
#include "constants.h"
#include "list_search.h"
#include "packet.h"

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/ip.h>
#include <stdbool.h>
#include <stddef.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, MAX_BANS);
    __type(key, __be64[2]);
    __type(value, struct ban);
} bans SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct ban_summary);
} ban_summary SEC(".maps");

enum {
    JIFFIES_BETWEEN_CHECKS = 64
};

enum listing {
    LISTING_NONE,
    LISTING_BLOCKED,
    LISTING_SAVED, /* from a block, by an allow entry */
    LISTING_NOT_ASKED,
};

int list_allows(__u32 root, __u64 high, __u64 low);
enum listing listing_of(__u32 root, __u64 high, __u64 low);
int ban_blocks(__u64 high, __u64 low);

/* `root` is that of the blocklist for the key's family. */
__noinline int list_allows(__u32 root, __u64 high, __u64 low)
{
    if (!(stages & STAGE_LISTS))
        return false;
    const struct list_record *record =
        list_find(root | SECTION_ALLOW, (struct list_key){high, low});
    if (!record)
        return false;
    list_count(record);
    return true;
}

__noinline enum listing listing_of(__u32 root, __u64 high, __u64 low)
{
    if (!(stages & STAGE_LISTS))
        return LISTING_NONE;
    const struct list_record *record = list_find(root, (struct list_key){high, low});
    if (!record)
        return LISTING_NONE;
    if (record->meets_allow && list_allows(root, high, low))
        return LISTING_SAVED;
    list_count(record);
    return LISTING_BLOCKED;
}

/* Mostly without a call, which costs more than the search where returns are guarded. */
static __always_inline enum listing quick_listing_of(__u32 root, __u64 high, __u64 low)
{
    const struct list_record *record;
    const bool is_known = list_find_quickly(root, (struct list_key){high, low}, &record);

    if (__builtin_expect(!is_known || (record && record->meets_allow), false))
        return listing_of(root, high, low);
    if (!record)
        return LISTING_NONE;
    list_count(record);
    return LISTING_BLOCKED;
}

static __always_inline bool is_ipv4_mapped(__u64 high, __u64 low)
{
    return !high && low >> 32 == 0xffff;
}

static __always_inline __u32 list_first_root(void)
{
    __u32 root = 0;

    /* A branch, so that the CPU can start the search before it has read the edition. */
    if (bank_in_force(&list_edition)) {
        root = LIST_SECTIONS;
        asm volatile("" : "+r"(root));
    }
    return root;
}

static __always_inline struct ban_summary *summary_of_bans(void)
{
    const __u32 only = 0;
    return bpf_map_lookup_elem(&ban_summary, &only);
}

/* Ends the lookups when the last ban has expired. The clock is too slow to read for each frame. */
static __always_inline void notice_end_of_bans(void)
{
    struct ban_summary *summary = summary_of_bans();
    const __u64 period = bpf_jiffies64() / JIFFIES_BETWEEN_CHECKS;

    if (!summary || summary->checked_at == period)
        return;
    summary->checked_at = period;
    const __u64 last_expiry = summary->last_expiry_ns;
    if (bpf_ktime_get_boot_ns() >= last_expiry)
        __sync_val_compare_and_swap(&summary->last_expiry_ns, last_expiry, 0);
}

__noinline int ban_blocks(__u64 high, __u64 low)
{
    const __be64 address[2] = {bpf_cpu_to_be64(high), bpf_cpu_to_be64(low)};
    struct ban *ban = bpf_map_lookup_elem(&bans, address);

    if (!ban || bpf_ktime_get_boot_ns() >= ban->expires_ns) {
        notice_end_of_bans();
        return false;
    }
    if (stages & STAGE_LISTS) {
        const __u32 root = list_first_root();
        if (is_ipv4_mapped(high, low) ? list_allows(root, low << 32, 0)
                                      : list_allows(root | SECTION_IPV6, high, low))
            return false;
    }
    __sync_fetch_and_add(&ban->drops, 1);
    return true;
}

static __always_inline __u64 source_half(const struct packet *packet, int word)
{
    return (__u64)bpf_ntohl(packet->source[word]) << 32 | bpf_ntohl(packet->source[word + 1]);
}

/* Before the parser, whose work a blocked frame does not need. It asks for untagged IPv4 only. */
static __always_inline enum listing listing_before_parsing(const struct xdp_md *frame)
{
    const char *start = (const char *)(long)frame->data;
    const __be16 *ethertype = (const void *)(start + offsetof(struct ethhdr, h_proto));
    const struct iphdr *ip = (const void *)(start + ETH_HLEN);

    if (!(stages & STAGE_LISTS) || (const char *)(ip + 1) > (const char *)(long)frame->data_end)
        return LISTING_NOT_ASKED;
    if (__builtin_expect(*ethertype != bpf_htons(ETH_P_IP) || ip->version != 4 || ip->ihl < 5,
                         false))
        return LISTING_NOT_ASKED;
    const __u64 source = bpf_ntohl(ip->saddr);
    return quick_listing_of(list_first_root(), source << 32, 0);
}

static __always_inline enum listing listing_after_parsing(const struct packet *packet)
{
    const __u32 root = list_first_root();
    const __u64 high = source_half(packet, 0);
    const __u64 low = source_half(packet, 2);
    enum listing listing = LISTING_NONE;

    if (packet->destination.ip_version == 6)
        listing = quick_listing_of(root | SECTION_IPV6, high, low);
    /* To a dual-stack UDP socket, IPv6 from ::ffff:a.b.c.d is IPv4 (RFC 4942 §2.2). It is both. */
    if (listing != LISTING_BLOCKED && is_ipv4_mapped(high, low))
        return listing_of(root, low << 32, 0);
    return listing;
}

static __always_inline bool can_be_blocked(const struct packet *packet)
{
    return packet->destination.ip_version && !(packet->traits & TRAIT_NEIGHBOUR_DISCOVERY);
}

static __always_inline bool is_blocked(const struct packet *packet, enum listing listing)
{
    if (stages & STAGE_LISTS) {
        if (listing == LISTING_NOT_ASKED && can_be_blocked(packet))
            listing = listing_after_parsing(packet);
        if (listing == LISTING_BLOCKED || listing == LISTING_SAVED)
            return listing == LISTING_BLOCKED;
    }
    const struct ban_summary *summary = summary_of_bans();
    if (__builtin_expect(!summary || !summary->last_expiry_ns, true))
        return false;
    return can_be_blocked(packet) && ban_blocks(source_half(packet, 0), source_half(packet, 2));
}
