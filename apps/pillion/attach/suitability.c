/* SPDX-License-Identifier: MIT */
#include "pillion/attach/suitability.h"

#include <linux/ethtool.h>

#include "common/log.h"
#include "host/device.h"
#include "host/ethtool.h"
#include "host/offers.h"
#include "pillion/doctor/driver.h"
#include "runtime/stacked_device.h"

static int read_device(int ifindex, struct device *device)
{
    static struct netlink netlink;
    int error = netlink_open(&netlink, 0);

    if (!error)
        error = device_read(&netlink, ifindex, device);
    netlink_close(&netlink);
    return error;
}

bool suitability_check(struct pipeline_config *config)
{
    char message[PIPELINE_MESSAGE_SIZE];
    struct device device;

    const int error = read_device(config->ifindex, &device);
    if (error) {
        log_line("cannot ask the kernel about %s: %s", config->device, strerror(-error));
        return false;
    }
    if (!device.is_ethernet) {
        log_line("%s is not an Ethernet interface, so the pipeline would misread its packets; use "
                 "a NIC or one end of a veth pair",
                 config->device);
        return false;
    }
    config->mtu = device.mtu;
    config->single_buffer_mtu = offers_single_buffer_mtu(config->ifindex);

    const struct stacking stacking = stacking_read(config->device);
    if (!stacking.kind)
        return true;
    if (config->mode == PIPELINE_NATIVE) {
        log_line(
            "%s is a %s device, on which Pillion has only generic XDP; leave out --xdp, or use "
            "a NIC itself",
            config->device, stacking.kind);
        return false;
    }
    config->mode = PIPELINE_GENERIC;
    if (stacked_device_check_queues(config->device, &stacking, message) == 0)
        return true;
    log_line("%s", message);
    return false;
}

void suitability_warn_of_restart(const char *device, enum pipeline_mode mode, const char *action)
{
    struct ethtool_drvinfo info = {.cmd = ETHTOOL_GDRVINFO};

    if (mode != PIPELINE_GENERIC && ask_driver(device, &info) &&
        driver_restarts_for_xdp(info.driver))
        log_line("warning: %s native XDP makes %s restart the queues or the link of %s, which "
                 "pauses all its traffic; a swap or --xdp generic does not",
                 action, info.driver, device);
}
