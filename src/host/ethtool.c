/* SPDX-License-Identifier: MIT */
/* What only the driver can tell. */
#include "host/device.h"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    HASH_FUNCTION_TOEPLITZ = 1 << 0
};

static bool ask_driver(const char *name, void *command)
{
    struct ifreq request = {.ifr_data = command};
    (void)snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
    int descriptor = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return false;
    bool answered = ioctl(descriptor, SIOCETHTOOL, &request) == 0;
    close(descriptor);
    return answered;
}

unsigned device_receive_queues(const char *name)
{
    struct ethtool_channels channels = {.cmd = ETHTOOL_GCHANNELS};
    return ask_driver(name, &channels) ? max_u32(channels.rx_count + channels.combined_count, 1)
                                       : 1;
}

bool device_is_virtual(const char *name)
{
    static const char *const drivers[] = {
        "veth", "netkit", "tun", "macvlan", "ipvlan", "bridge", "virtio_net", "vif",
    };
    struct ethtool_drvinfo info = {.cmd = ETHTOOL_GDRVINFO};
    if (!ask_driver(name, &info))
        return false;
    for (size_t i = 0; i < sizeof(drivers) / sizeof(*drivers); i++)
        if (strncmp(info.driver, drivers[i], sizeof(info.driver)) == 0)
            return true;
    return false;
}

bool device_read_rss(const char *name, struct rss *rss)
{
    struct ethtool_rxfh sizes = {.cmd = ETHTOOL_GRSSH};
    if (!ask_driver(name, &sizes) || sizes.indir_size == 0 ||
        sizes.indir_size > DEVICE_MAX_RSS_TABLE || sizes.key_size < TOEPLITZ_KEY_SIZE)
        return false;

    struct ethtool_rxfh *answer =
        calloc(1, sizeof(*answer) + sizes.indir_size * sizeof(uint32_t) + sizes.key_size);
    if (!answer)
        return false;
    answer->cmd = ETHTOOL_GRSSH;
    answer->indir_size = sizes.indir_size;
    answer->key_size = sizes.key_size;

    bool usable = ask_driver(name, answer) && answer->hfunc == HASH_FUNCTION_TOEPLITZ;
    if (usable) {
        rss->table_size = sizes.indir_size;
        for (uint32_t i = 0; i < sizes.indir_size; i++)
            rss->table[i] = (uint16_t)answer->rss_config[i];
        memcpy(rss->key, answer->rss_config + sizes.indir_size, TOEPLITZ_KEY_SIZE);
    }
    free(answer);
    return usable;
}
