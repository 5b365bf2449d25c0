/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The programs of `pillion bench`. Each counts a frame, and does one thing with it. */
#include "layout.h"

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

char licence[] SEC("license") = "Dual MIT/GPL";

const volatile __u32 last_queue = 0;
const volatile __u32 far_cpu = 0;

/* By receive queue. The loader sizes it. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct tally);
} received SEC(".maps");

/* At the far CPU. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} arrived SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_DEVMAP);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u32);
} exits SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_CPUMAP);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct bpf_cpumap_val);
} cpus SEC(".maps");

enum touch {
    NOTHING,
    READ,
    SWAP,
};

static __always_inline void count(struct xdp_md *frame)
{
    const __u32 queue = frame->rx_queue_index < last_queue ? frame->rx_queue_index : last_queue;
    struct tally *tally = bpf_map_lookup_elem(&received, &queue);
    if (tally) {
        tally->frames++;
        tally->bytes += bpf_xdp_get_buff_len(frame);
    }
}

static __always_inline void touch(struct xdp_md *frame, enum touch how)
{
    volatile __u16 *words = (void *)(long)frame->data;
    const int mac_words = ETH_ALEN / 2;

    if (how == NOTHING || (char *)words + ETH_HLEN > (char *)(long)frame->data_end)
        return;
#pragma unroll
    for (int i = 0; i < mac_words; i++) {
        const __u16 destination = words[i];
        const __u16 source = words[mac_words + i];
        if (how == SWAP) {
            words[i] = source;
            words[mac_words + i] = destination;
        }
    }
}

#define PROGRAM(name, how, verdict) \
    int name(struct xdp_md *frame); \
    SEC("xdp.frags")                \
    int name(struct xdp_md *frame)  \
    {                               \
        count(frame);               \
        touch(frame, how);          \
        return verdict;             \
    }

#define ACTION(name, how, verdict)          \
    PROGRAM(bench_##name, NOTHING, verdict) \
    PROGRAM(touch_##name, how, verdict)

ACTION(drop, READ, XDP_DROP)
ACTION(pass, READ, XDP_PASS)
ACTION(tx, SWAP, XDP_TX)
ACTION(redirect, SWAP, bpf_redirect_map(&exits, 0, XDP_DROP))
ACTION(cpu, READ, bpf_redirect_map(&cpus, far_cpu, XDP_DROP))

int bench_arrival(struct xdp_md *frame);

SEC("xdp.frags/cpumap")
int bench_arrival(struct xdp_md *frame __attribute__((unused)))
{
    const __u32 only = 0;
    __u64 *frames = bpf_map_lookup_elem(&arrived, &only);
    if (frames)
        ++*frames;
    return XDP_PASS;
}

int bench_exit(struct xdp_md *frame);

/* Many drivers send redirected frames only while they have a program of their own. */
SEC("xdp.frags")
int bench_exit(struct xdp_md *frame __attribute__((unused)))
{
    return XDP_PASS;
}
