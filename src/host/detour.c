/* SPDX-License-Identifier: MIT */
#include "host/detour.h"

#include "host/port.h"

#include <errno.h>
#include <netinet/in.h>
#include <unistd.h>

/* All connections share it, also with frames that wait for an absent neighbour. */
enum {
    SEND_BUFFER = 4 << 20
};

static int open_raw(int family, int *raw)
{
    /* With this protocol we write the IP header, and get no copies of what Linux receives. */
    *raw = socket(family, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, IPPROTO_RAW);
    if (*raw < 0)
        return errno == EAFNOSUPPORT ? 0 : -errno;
    int size = SEND_BUFFER;
    if (setsockopt(*raw, SOL_SOCKET, SO_SNDBUFFORCE, &size, sizeof(size)) < 0)
        setsockopt(*raw, SOL_SOCKET, SO_SNDBUF, &size, sizeof(size));
    return 0;
}

int detour_open(struct detour *detour)
{
    detour->v6 = -1;
    int error = open_raw(AF_INET, &detour->v4);
    return error ? error : open_raw(AF_INET6, &detour->v6);
}

void detour_close(struct detour *detour)
{
    if (detour->v4 >= 0)
        close(detour->v4);
    if (detour->v6 >= 0)
        close(detour->v6);
}

/* Linux routes by `from` and `to`, whatever the packet's header says. */
static bool send_packet(const struct detour *detour, const uint8_t *packet, int ifindex,
                        const struct ip_address *from, const struct ip_address *to, int flags)
{
    bool v4 = ip_is_v4(to);
    struct in_pktinfo v4_info = {.ipi_ifindex = ifindex, .ipi_spec_dst = {from->words[3]}};
    struct in6_pktinfo v6_info = {.ipi6_ifindex = (unsigned)ifindex};
    memcpy(&v6_info.ipi6_addr, from->bytes, sizeof(from->bytes));
    size_t info_size = v4 ? sizeof(v4_info) : sizeof(v6_info);

    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(v6_info))] = {0};
    struct sockaddr_storage address;
    struct iovec data = {(void *)packet,
                         v4 ? load_be16(packet + 2) : IPV6_HEADER + load_be16(packet + 4)};
    struct msghdr message = {
        .msg_name = &address,
        .msg_namelen = endpoint_to_sockaddr(&(struct endpoint){*to, 0}, ifindex, &address),
        .msg_iov = &data,
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = CMSG_SPACE(info_size),
    };
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(info_size);
    header->cmsg_level = v4 ? IPPROTO_IP : IPPROTO_IPV6;
    header->cmsg_type = v4 ? IP_PKTINFO : IPV6_PKTINFO;
    memcpy(CMSG_DATA(header), v4 ? (void *)&v4_info : (void *)&v6_info, info_size);
    return sendmsg(v4 ? detour->v4 : detour->v6, &message, flags) >= 0;
}

bool detour_send(const struct detour *detour, const uint8_t *frame, int ifindex,
                 const struct ip_address *next_hop)
{
    static const struct ip_address any;
    const uint8_t *packet = frame + ETHERNET_HEADER;
    struct flow flow = segment_written_flow(frame);

    if (next_hop && ip_is_v4(next_hop) == ip_is_v4(&flow.remote)) {
        if (send_packet(detour, packet, ifindex, &any, next_hop, MSG_DONTROUTE))
            return true;
        /* An `onlink` gateway need not have a route of its own. */
        if (errno != ENETUNREACH && errno != EADDRNOTAVAIL)
            return false;
    }
    return send_packet(detour, packet, ifindex, &flow.local, &flow.remote, 0);
}
