/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Someone else's XDP program, which Pillion must leave where it is. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

SEC("xdp")
int foreign(struct xdp_md *frame __attribute__((unused)))
{
    return XDP_PASS;
}
