/* SPDX-License-Identifier: MIT */
#include "model_nic.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

struct model_nic *model_nic(void)
{
    static struct model_nic *nic;
    if (nic)
        return nic;
    const char *path = getenv("MODEL_NIC");
    const int file = path ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (file < 0 || ftruncate(file, sizeof(*nic)) < 0)
        abort();
    nic = mmap(NULL, sizeof(*nic), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    nic->administrator = geteuid();
    return nic;
}

static int list(const struct model_nic *nic, struct ethtool_rxnfc *command)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < MODEL_NIC_RULES; i++) {
        if (!nic->rules[i].flow_type)
            continue;
        if (command->cmd == ETHTOOL_GRXCLSRLALL && count == command->rule_cnt)
            return EMSGSIZE;
        if (command->cmd == ETHTOOL_GRXCLSRLALL)
            command->rule_locs[count] = i;
        count++;
    }
    command->rule_cnt = count;
    command->data = MODEL_NIC_RULES;
    if (nic->driver == PICKS_LOCATIONS && command->cmd == ETHTOOL_GRXCLSRLCNT)
        command->data |= RX_CLS_LOC_SPECIAL;
    return 0;
}

static int insert(struct model_nic *nic, struct ethtool_rx_flow_spec *rule)
{
    if (nic->driver == LIKE_IGB ||
        (nic->driver == PICKS_LOCATIONS) != (rule->location == RX_CLS_LOC_ANY))
        return EINVAL;
    for (uint32_t i = 0; i < MODEL_NIC_RULES; i++) {
        const struct ethtool_rx_flow_spec *old = &nic->rules[i];
        if (!old->flow_type && rule->location == RX_CLS_LOC_ANY)
            rule->location = i;
        if (old->flow_type != rule->flow_type || i == rule->location)
            continue;
        if (memcmp(old->m_u.hdata, rule->m_u.hdata, sizeof(old->m_u.hdata)) != 0)
            return EOPNOTSUPP;
        if (memcmp(old->h_u.hdata, rule->h_u.hdata, sizeof(old->h_u.hdata)) == 0)
            return EINVAL;
    }
    if (rule->location >= MODEL_NIC_RULES)
        return EINVAL;

    const int v4 = rule->flow_type == TCP_V4_FLOW;
    uint8_t *summary = nic->summary[rule->location];
    nic->rules[rule->location] = *rule;
    summary[0] = v4 ? 4 : 6;
    summary[1] = (uint8_t)rule->ring_cookie;
    memcpy(summary + 2, v4 ? &rule->h_u.tcp_ip4_spec.pdst : &rule->h_u.tcp_ip6_spec.pdst, 2);
    return 0;
}

static int answer(struct model_nic *nic, struct ethtool_rxnfc *command)
{
    const uint32_t location = command->fs.location;

    if (nic->driver == LIKE_VETH)
        return EOPNOTSUPP;
    if (command->cmd == ETHTOOL_GRXCLSRLCNT || command->cmd == ETHTOOL_GRXCLSRLALL)
        return list(nic, command);
    if (command->cmd != ETHTOOL_GRXCLSRULE &&
        (nic->denies_changes || geteuid() != nic->administrator))
        return EPERM;
    if (command->cmd == ETHTOOL_SRXCLSRLINS)
        return insert(nic, &command->fs);
    if (location >= MODEL_NIC_RULES || !nic->rules[location].flow_type)
        return EINVAL;
    if (command->cmd == ETHTOOL_GRXCLSRULE) {
        command->fs = nic->rules[location];
    } else {
        nic->rules[location].flow_type = 0;
        nic->summary[location][0] = 0;
    }
    return 0;
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    struct ifreq *argument = va_arg(arguments, struct ifreq *);
    va_end(arguments);

    const uint32_t command = request == SIOCETHTOOL ? *(const uint32_t *)argument->ifr_data : 0;
    if (command < ETHTOOL_GRXCLSRLCNT || command > ETHTOOL_SRXCLSRLINS)
        return (int)syscall(SYS_ioctl, fd, request, argument);
    errno = answer(model_nic(), (void *)argument->ifr_data);
    return errno ? -1 : 0;
}
