/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Someone else's XDP program: it counts frames, and can stamp and shorten them. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

char licence[] SEC("license") = "Dual MIT/GPL";

const volatile __u8 stamp = 0;
const volatile int growth = 0;

/* Values of four bytes, which the kernel pads to eight for each CPU. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_HASH);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u32);
} frames_by_length SEC(".maps");

int bystander(struct xdp_md *frame);

SEC("xdp")
int bystander(struct xdp_md *frame)
{
    const __u32 length = bpf_xdp_get_buff_len(frame);
    __u32 *frames = bpf_map_lookup_elem(&frames_by_length, &length);
    if (frames)
        ++*frames;

    __u8 first = stamp;
    if (first)
        bpf_xdp_store_bytes(frame, 0, &first, sizeof(first));
    if (growth)
        bpf_xdp_adjust_tail(frame, growth);
    return XDP_PASS;
}
