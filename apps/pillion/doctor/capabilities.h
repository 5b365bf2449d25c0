/* SPDX-License-Identifier: MIT */
/* What this process may do. */
#ifndef PILLION_DOCTOR_CAPABILITIES_H
#define PILLION_DOCTOR_CAPABILITIES_H

#include <linux/capability.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

static inline bool is_capable(unsigned capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capget, &header, sets) < 0)
        return false;
    bool admin_will_do = capability == CAP_BPF || capability == CAP_PERFMON;
    return sets[CAP_TO_INDEX(capability)].effective & 1U << capability % 32 ||
           (admin_will_do && sets[0].effective & 1U << CAP_SYS_ADMIN);
}

#endif
