/* SPDX-License-Identifier: MIT */
#include "listen.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/if_packet.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <stddef.h>
#include <string.h>

#include "../program.h"

enum {
    WORD_BITS = 32,
    STEPS_OF_A_COMPARISON = 4,
    /* The EtherType, and the words of two IPv6 addresses. */
    MOST_COMPARISONS = 1 + 2 * 4,
};

struct filter {
    struct sock_filter steps[MOST_COMPARISONS * STEPS_OF_A_COMPARISON + 1];
    uint16_t length;
};

static void add(struct filter *filter, struct sock_filter step)
{
    filter->steps[filter->length++] = step;
}

static void require_word(struct filter *filter, uint32_t offset, uint32_t mask, uint32_t value)
{
    add(filter, (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset));
    add(filter, (struct sock_filter)BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask));
    add(filter, (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value & mask, 1, 0));
    add(filter, (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, 0));
}

static void require_network(struct filter *filter, uint32_t offset, const struct network *network)
{
    for (uint32_t i = 0; i * WORD_BITS < network->prefix_length; i++) {
        uint32_t bits = network->prefix_length - i * WORD_BITS;
        uint32_t word;

        memcpy(&word, network->bytes + i * sizeof(word), sizeof(word));
        require_word(filter, offset + i * sizeof(word),
                     bits < WORD_BITS ? ~(UINT32_MAX >> bits) : UINT32_MAX, ntohl(word));
    }
}

int listen_open(const char *device, int ifindex, const struct network *from,
                const struct network *to)
{
    bool ipv4 = from->size == sizeof(struct in_addr);
    uint32_t source = ipv4 ? offsetof(struct iphdr, saddr) : offsetof(struct ip6_hdr, ip6_src);
    struct filter filter = {0};

    /* Linux has taken a VLAN tag off by now. */
    require_word(&filter, SKF_AD_OFF + SKF_AD_PROTOCOL, UINT16_MAX,
                 ipv4 ? ETHERTYPE_IP : ETHERTYPE_IPV6);
    require_network(&filter, source, from);
    require_network(&filter, source + from->size, to);
    add(&filter, (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, 1));

    struct sock_fprog program = {filter.length, filter.steps};
    struct sockaddr_ll link = {
        .sll_family = AF_PACKET, .sll_protocol = htons(ETH_P_ALL), .sll_ifindex = ifindex};
    int on = 1;
    int fd = socket(AF_PACKET, SOCK_DGRAM, 0);

    /* The smallest buffer is soon full, and what overflows it is counted all the same. */
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &on, sizeof(on)) < 0 ||
        setsockopt(fd, SOL_PACKET, PACKET_IGNORE_OUTGOING, &on, sizeof(on)) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program)) < 0 ||
        bind(fd, (struct sockaddr *)&link, sizeof(link)) < 0)
        fail("cannot open a packet socket on %s: %s; run as root", device, strerror(errno));
    return fd;
}

uint32_t listen_take_count(int socket)
{
    struct tpacket_stats counts;
    socklen_t size = sizeof(counts);

    if (getsockopt(socket, SOL_PACKET, PACKET_STATISTICS, &counts, &size) < 0)
        fail("cannot read a packet socket's counters: %s", strerror(errno));
    return counts.tp_packets;
}
