/* SPDX-License-Identifier: MIT */
/*
 * Rules that make a NIC put a TCP port's frames on one queue, as `ethtool -N` sets them. Changing
 * them takes CAP_NET_ADMIN. Errors are negative errno values.
 *
 * A rule bears no owner's mark and outlives its process. So each program lists its rules in a
 * file that it keeps locked, and only rules that are listed there, and unchanged, are ever removed.
 */
#pragma once

#include "host/device.h"

enum {
    NTUPLE_MAX_RULES = 512
};

struct ntuple_rule {
    uint32_t location;
    uint32_t queue;
    uint16_t port;
    uint16_t ip_version;
};

struct ntuple {
    int ifindex;
    int socket;
    int directory; /* of the lists, or -1 if none can be kept */
    int list;      /* likewise */
    char prefix[48];
    char list_name[80];
    unsigned count;
    struct ntuple_rule rules[NTUPLE_MAX_RULES];
};

/* Removes the rules of dead programs. The directory is made, with its parent, if it is missing. */
int ntuple_open(struct ntuple *ntuple, int ifindex, const char *directory);

/*
 * Directs the port to one of those queues. A rule that already does is used, and not taken over.
 * -EEXIST if someone else's directs it elsewhere, -ENOSPC if the table is full, -EPERM without the
 * capability, and -EOPNOTSUPP or -EINVAL if the driver has no such rules.
 */
int ntuple_direct(struct ntuple *ntuple, uint16_t ip_version, uint16_t port, uint32_t first_queue,
                  uint32_t queue_count);
void ntuple_release(struct ntuple *ntuple, uint16_t ip_version, uint16_t port);

/* Rules that cannot be removed stay in `rules`, and in the list for the next program. */
void ntuple_close(struct ntuple *ntuple);
