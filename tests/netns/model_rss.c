/* SPDX-License-Identifier: MIT */
/* Preloaded, it gives veth an RSS table: the file in MODEL_RSS, with a digit for each entry. */
#include <fcntl.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    KEY_SIZE = 40,
    TOEPLITZ = 1
};

static void answer(struct ethtool_rxfh *rss)
{
    char digits[128];
    const char *path = getenv("MODEL_RSS");
    int file = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    ssize_t count = file < 0 ? -1 : read(file, digits, sizeof(digits));
    if (count <= 0)
        abort();
    close(file);

    if (rss->indir_size == count) {
        for (ssize_t i = 0; i < count; i++)
            rss->rss_config[i] = digits[i] - '0';
        memset(rss->rss_config + count, 0x6d, KEY_SIZE);
    }
    rss->indir_size = (__u32)count;
    rss->key_size = KEY_SIZE;
    rss->hfunc = TOEPLITZ;
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    struct ifreq *argument = va_arg(arguments, struct ifreq *);
    va_end(arguments);

    if (request != SIOCETHTOOL || *(const __u32 *)argument->ifr_data != ETHTOOL_GRSSH)
        return (int)syscall(SYS_ioctl, fd, request, argument);
    answer((void *)argument->ifr_data);
    return 0;
}
