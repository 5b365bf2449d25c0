/* SPDX-License-Identifier: MIT */
#include "neighbour.h"

#include <arpa/inet.h>
#include <errno.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    DISCARD_PORT = 9,
    ARP_PATIENCE_MS = 3000
};

static int open_socket_on(const char *device)
{
    int fd = socket(AF_INET, SOCK_DGRAM, 0);

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, device, strlen(device)) < 0)
        fail("cannot use interface '%s': %s; `ip link` lists them", device, strerror(errno));
    return fd;
}

struct endpoint neighbour_local_endpoint(const char *device)
{
    struct endpoint local = {0};
    struct ifreq request = {0};
    struct sockaddr_in address;
    int fd = open_socket_on(device);

    snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", device);
    if (ioctl(fd, SIOCGIFADDR, &request) < 0)
        fail("%s has no IPv4 address; add one with `ip address add`", device);
    memcpy(&address, &request.ifr_addr, sizeof(address));
    local.address = address.sin_addr.s_addr;

    if (ioctl(fd, SIOCGIFHWADDR, &request) < 0)
        fail("cannot read the MAC address of %s: %s", device, strerror(errno));
    memcpy(local.mac, request.ifr_hwaddr.sa_data, ETH_ALEN);
    close(fd);
    return local;
}

static bool is_resolved(int fd, struct arpreq *entry)
{
    return ioctl(fd, SIOCGARP, entry) == 0 && (entry->arp_flags & ATF_COM);
}

struct endpoint neighbour_resolve(const char *device, const struct sockaddr_in *server)
{
    struct endpoint remote = {.port = server->sin_port, .address = server->sin_addr.s_addr};
    struct sockaddr_in discard = *server;
    struct arpreq entry = {0};
    int fd = open_socket_on(device);

    memcpy(&entry.arp_pa, server, sizeof(*server));
    snprintf(entry.arp_dev, sizeof(entry.arp_dev), "%s", device);

    /* An empty datagram is enough to make Linux ask. */
    discard.sin_port = htons(DISCARD_PORT);
    if (!is_resolved(fd, &entry))
        sendto(fd, "", 0, MSG_DONTROUTE, (const struct sockaddr *)&discard, sizeof(discard));
    for (int waited = 0; !is_resolved(fd, &entry); waited++) {
        if (waited == ARP_PATIENCE_MS)
            fail("%s does not answer ARP on %s; the server must be on that link",
                 inet_ntoa(server->sin_addr), device);
        poll(NULL, 0, 1);
    }
    memcpy(remote.mac, entry.arp_ha.sa_data, ETH_ALEN);
    close(fd);
    return remote;
}
