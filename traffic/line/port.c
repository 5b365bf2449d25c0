/* SPDX-License-Identifier: MIT */
#include "port.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <time.h>

#include "../program.h"

enum {
    RING_SIZE = 16 << 20,
    BLOCK_SIZE = 128 << 10,
    SLOT_HEADROOM = 128, /* the kernel's header, and Ethernet's */
};

static void set_option(const struct port *port, int option, const void *value, socklen_t size)
{
    if (setsockopt(port->fd, SOL_PACKET, option, value, size) < 0)
        fail("cannot set up a packet socket on %s: %s", port->name, strerror(errno));
}

static size_t mtu_of(const struct port *port)
{
    struct ifreq request = {0};

    snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", port->name);
    if (ioctl(port->fd, SIOCGIFMTU, &request) < 0)
        fail("cannot read the MTU of %s: %s", port->name, strerror(errno));
    return request.ifr_mtu;
}

static void map_ring(struct port *port)
{
    size_t needed = mtu_of(port) + SLOT_HEADROOM;

    for (port->slot_size = 2048; port->slot_size < needed;)
        port->slot_size *= 2;
    port->slots = RING_SIZE / port->slot_size;

    const int version = TPACKET_V2;
    const struct tpacket_req ring = {.tp_block_size = BLOCK_SIZE,
                                     .tp_block_nr = RING_SIZE / BLOCK_SIZE,
                                     .tp_frame_size = port->slot_size,
                                     .tp_frame_nr = port->slots};

    set_option(port, PACKET_VERSION, &version, sizeof(version));
    set_option(port, PACKET_RX_RING, &ring, sizeof(ring));
    port->ring = mmap(NULL, RING_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, port->fd, 0);
    if (port->ring == MAP_FAILED)
        fail("cannot map the ring of %s: %s", port->name, strerror(errno));
}

void port_open(struct port *port, const char *name)
{
    const int on = 1;
    const struct sockaddr_ll address = {.sll_family = AF_PACKET,
                                        .sll_protocol = htons(ETH_P_ALL),
                                        .sll_ifindex = (int)if_nametoindex(name)};
    const struct packet_mreq everything = {.mr_ifindex = address.sll_ifindex,
                                           .mr_type = PACKET_MR_PROMISC};

    if (address.sll_ifindex == 0)
        fail("there is no interface named '%s'", name);
    /* Protocol 0 receives nothing, so no other interface's frame gets in before the bind. */
    *port = (struct port){.name = name, .fd = socket(AF_PACKET, SOCK_RAW, 0)};
    if (port->fd < 0)
        fail("cannot open a packet socket: %s; it needs CAP_NET_RAW", strerror(errno));
    map_ring(port);
    set_option(port, PACKET_IGNORE_OUTGOING, &on, sizeof(on));
    set_option(port, PACKET_ADD_MEMBERSHIP, &everything, sizeof(everything));
    if (bind(port->fd, (const struct sockaddr *)&address, sizeof(address)) < 0)
        fail("cannot bind to %s: %s", name, strerror(errno));
}

static struct tpacket2_hdr *next_slot(const struct port *port)
{
    return (struct tpacket2_hdr *)(port->ring + port->next_slot * port->slot_size);
}

/* The kernel stamps frames by the wall clock, which may have been set back since. */
static uint64_t age_ns(const struct tpacket2_hdr *slot)
{
    struct timespec wall;

    clock_gettime(CLOCK_REALTIME, &wall);

    uint64_t now = wall.tv_sec * NS_PER_SECOND + wall.tv_nsec;
    uint64_t then = slot->tp_sec * NS_PER_SECOND + slot->tp_nsec;

    return now > then ? now - then : 0;
}

/* Linux takes the outer VLAN tag off. It leaves room for one between its header and the frame. */
static void put_tag_back(struct tpacket2_hdr *slot)
{
    const uint16_t tag[] = {htons(slot->tp_vlan_tpid), htons(slot->tp_vlan_tci)};
    const size_t addresses = offsetof(struct ethhdr, h_proto);
    uint8_t *frame = (uint8_t *)slot + slot->tp_mac - sizeof(tag);

    memmove(frame, frame + sizeof(tag), addresses);
    memcpy(frame + addresses, tag, sizeof(tag));
    slot->tp_mac -= sizeof(tag);
    slot->tp_snaplen += sizeof(tag);
    slot->tp_len += sizeof(tag);
    slot->tp_status &= ~TP_STATUS_VLAN_VALID;
}

bool port_peek(const struct port *port, struct arrival *arrival)
{
    struct tpacket2_hdr *slot = next_slot(port);

    if (!(__atomic_load_n(&slot->tp_status, __ATOMIC_ACQUIRE) & TP_STATUS_USER))
        return false;
    if (slot->tp_status & TP_STATUS_VLAN_VALID)
        put_tag_back(slot);
    *arrival = (struct arrival){.bytes = (const uint8_t *)slot + slot->tp_mac,
                                .length = slot->tp_snaplen,
                                .truncated = slot->tp_snaplen < slot->tp_len,
                                .age_ns = age_ns(slot)};
    return true;
}

void port_release(struct port *port)
{
    __atomic_store_n(&next_slot(port)->tp_status, TP_STATUS_KERNEL, __ATOMIC_RELEASE);
    port->next_slot = (port->next_slot + 1) % port->slots;
}

size_t port_send(const struct port *port, struct iovec *frames, size_t count)
{
    struct mmsghdr messages[PORT_BATCH];
    size_t refused = 0;

    for (size_t i = 0; i < count; i++)
        messages[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &frames[i], .msg_iovlen = 1}};
    for (size_t done = 0; done < count;) {
        int sent = sendmmsg(port->fd, messages + done, count - done, 0);

        refused += sent <= 0;
        done += sent <= 0 ? 1 : sent;
    }
    return refused;
}

uint64_t port_take_overruns(const struct port *port)
{
    struct tpacket_stats statistics;
    socklen_t size = sizeof(statistics);

    if (getsockopt(port->fd, SOL_PACKET, PACKET_STATISTICS, &statistics, &size) < 0)
        fail("cannot read the statistics of %s: %s", port->name, strerror(errno));
    return statistics.tp_drops;
}

void port_clear_error(const struct port *port)
{
    int error;
    socklen_t size = sizeof(error);

    getsockopt(port->fd, SOL_SOCKET, SO_ERROR, &error, &size);
}
