/* SPDX-License-Identifier: MIT */
/* Preloaded, it has every interface say that its driver is i40e. */
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    struct ifreq *argument = va_arg(arguments, struct ifreq *);
    va_end(arguments);

    const int result = (int)syscall(SYS_ioctl, fd, request, argument);
    struct ethtool_drvinfo *info = request == SIOCETHTOOL ? (void *)argument->ifr_data : NULL;
    if (result == 0 && info && info->cmd == ETHTOOL_GDRVINFO)
        memcpy(info->driver, "i40e", sizeof("i40e"));
    return result;
}
