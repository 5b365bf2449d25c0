/* SPDX-License-Identifier: MIT */
/* What nftables' expressions can learn about a probe. */
#include "host/netfilter/machine.h"

#include <linux/if_packet.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_conntrack_common.h>

/* As in the kernel, a load fills its last register up with zeros. NULL bytes are unknown. */
static int load(struct machine *machine, uint16_t destination, const void *bytes, size_t size)
{
    size_t padded = (size + NFT_REG32_SIZE - 1) / NFT_REG32_SIZE * NFT_REG32_SIZE;
    int at = machine_register(machine, destination, padded);
    if (at < 0) {
        machine_forget(machine);
        return -1;
    }
    partial_set(&machine->registers, at, (uint8_t[PARTIAL_SIZE]){0}, padded);
    if (bytes)
        partial_set(&machine->registers, at, bytes, size);
    else
        memset(machine->registers.knowledge + at, BYTE_UNKNOWN, size);
    return at;
}

/* Its size is unknown too, so it may reach over any later register. */
static void load_unknown(struct machine *machine, uint16_t destination)
{
    int at = machine_register(machine, destination, 0);
    if (at >= 0)
        memset(machine->registers.knowledge + at, BYTE_UNKNOWN, PARTIAL_SIZE - at);
}

static uint16_t ethertype(const struct probe *probe)
{
    return htobe16(probe->v6 ? ETHERTYPE_V6 : ETHERTYPE_V4);
}

void machine_payload(struct machine *machine)
{
    const struct probe *probe = machine->walk->probe;
    uint32_t base = machine_number(machine, NFTA_PAYLOAD_BASE);
    size_t offset = machine_number(machine, NFTA_PAYLOAD_OFFSET);
    size_t size = machine_number(machine, NFTA_PAYLOAD_LEN);
    struct partial header = {0};

    if (machine_field(machine, NFTA_PAYLOAD_SREG)) {
        machine_affect(machine, BYPASS_CHANGES);
        return;
    }
    if (base == NFT_PAYLOAD_LL_HEADER)
        partial_set(&header, 2 * MAC_SIZE, &(uint16_t){ethertype(probe)}, 2);
    else if (base == NFT_PAYLOAD_NETWORK_HEADER)
        header = probe->ip;
    else if (base == NFT_PAYLOAD_TRANSPORT_HEADER)
        header = probe->tcp;
    int at = load(machine, NFTA_PAYLOAD_DREG, NULL, size);
    if (at >= 0 && offset + size <= PARTIAL_SIZE) {
        memcpy(machine->registers.bytes + at, header.bytes + offset, size);
        memcpy(machine->registers.knowledge + at, header.knowledge + offset, size);
    }
}

void machine_meta(struct machine *machine)
{
    const struct probe *probe = machine->walk->probe;
    const struct device *device = &machine->walk->netfilter->device;
    uint32_t key = machine_number(machine, NFTA_META_KEY);
    bool names_ours = probe->outgoing == (key == NFT_META_OIF || key == NFT_META_OIFNAME);
    char name[IF_NAMESIZE] = "";

    if (machine_field(machine, NFTA_META_SREG)) {
        if (key != NFT_META_NFTRACE)
            machine_affect(machine, BYPASS_CHANGES);
    } else if (key == NFT_META_IIF || key == NFT_META_OIF) {
        load(machine, NFTA_META_DREG, &(uint32_t){names_ours ? device->index : 0}, 4);
    } else if (key == NFT_META_IIFNAME || key == NFT_META_OIFNAME) {
        memcpy(name, device->name, names_ours ? strlen(device->name) : 0);
        load(machine, NFTA_META_DREG, name, sizeof(name));
    } else if (key == NFT_META_L4PROTO) {
        load(machine, NFTA_META_DREG, &(uint8_t){IP_PROTOCOL_TCP}, 1);
    } else if (key == NFT_META_NFPROTO && machine->walk->chain->family != NFPROTO_NETDEV) {
        load(machine, NFTA_META_DREG, &(uint8_t){probe->v6 ? NFPROTO_IPV6 : NFPROTO_IPV4}, 1);
    } else if (key == NFT_META_PROTOCOL) {
        load(machine, NFTA_META_DREG, &(uint16_t){ethertype(probe)}, 2);
    } else if (key == NFT_META_PKTTYPE && !probe->outgoing) {
        load(machine, NFTA_META_DREG, &(uint8_t){PACKET_HOST}, 1);
    } else {
        load_unknown(machine, NFTA_META_DREG);
    }
}

void machine_conntrack(struct machine *machine)
{
    uint32_t state = NF_CT_STATE_BIT(machine->walk->probe->opening ? IP_CT_NEW : IP_CT_ESTABLISHED);
    if (machine_field(machine, NFTA_CT_SREG))
        machine_affect(machine, BYPASS_CHANGES);
    else if (machine_number(machine, NFTA_CT_KEY) == NFT_CT_STATE)
        load(machine, NFTA_CT_DREG, &state, sizeof(state));
    else
        load_unknown(machine, NFTA_CT_DREG);
}

void machine_fib(struct machine *machine)
{
    uint32_t ours = machine->walk->probe->outgoing ? NFTA_FIB_F_SADDR : NFTA_FIB_F_DADDR;
    if (machine_number(machine, NFTA_FIB_RESULT) == NFT_FIB_RESULT_ADDRTYPE &&
        machine_number(machine, NFTA_FIB_FLAGS) & ours)
        load(machine, NFTA_FIB_DREG, &(uint32_t){RTN_LOCAL}, 4);
    else
        load_unknown(machine, NFTA_FIB_DREG);
}

void machine_bitwise(struct machine *machine)
{
    const struct nlattr *mask =
        netlink_find_nested(machine_field(machine, NFTA_BITWISE_MASK), NFTA_DATA_VALUE);
    const struct nlattr *flip =
        netlink_find_nested(machine_field(machine, NFTA_BITWISE_XOR), NFTA_DATA_VALUE);
    size_t size = mask ? mnl_attr_get_payload_len(mask) : 0;
    int from = machine_register(machine, NFTA_BITWISE_SREG, size);
    int to = machine_register(machine, NFTA_BITWISE_DREG, size);
    if (!mask || !flip || mnl_attr_get_payload_len(flip) != size || from < 0 || to < 0) {
        load_unknown(machine, NFTA_BITWISE_DREG);
        return;
    }
    const uint8_t *kept = mnl_attr_get_payload(mask);
    const uint8_t *flipped = mnl_attr_get_payload(flip);
    const struct partial old = machine->registers;
    for (size_t i = 0; i < size; i++) {
        machine->registers.bytes[to + i] = (old.bytes[from + i] & kept[i]) ^ flipped[i];
        machine->registers.knowledge[to + i] = kept[i] ? old.knowledge[from + i] : BYTE_KNOWN;
    }
}
