/* SPDX-License-Identifier: MIT */
#include "xdp/explain.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    STANDARD_MTU = 1500,
    LONGEST_VERIFIER_LINE = 200,
};

void explain_append(char message[PIPELINE_MESSAGE_SIZE], const char *format, ...)
{
    const size_t used = strlen(message);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message + used, PIPELINE_MESSAGE_SIZE - used, format, arguments);
    va_end(arguments);
}

static bool has_capability(unsigned capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

    return syscall(SYS_capget, &header, sets) == 0 &&
           (sets[capability / 32].effective >> (capability % 32) & 1);
}

bool has_capability_or_admin(unsigned capability)
{
    return has_capability(capability) || has_capability(CAP_SYS_ADMIN);
}

static void append_privileges(char message[PIPELINE_MESSAGE_SIZE])
{
    const char *missing[3];
    size_t count = 0;

    if (!has_capability_or_admin(CAP_BPF))
        missing[count++] = "CAP_BPF";
    if (!has_capability(CAP_NET_ADMIN))
        missing[count++] = "CAP_NET_ADMIN";
    if (!has_capability_or_admin(CAP_PERFMON))
        missing[count++] = "CAP_PERFMON";

    if (count == 0) {
        explain_append(
            message,
            "not permitted, although this process has CAP_BPF, CAP_NET_ADMIN and CAP_PERFMON; they "
            "count only in the initial user namespace, so run it there, with no "
            "seccomp filter or security module that forbids bpf()");
        return;
    }
    for (size_t i = 0; i < count; i++)
        explain_append(message, "%s%s", i == 0 ? "this process lacks " : ", ", missing[i]);
    explain_append(message, "; run it as root, or grant the capabilities with "
                            "'setcap cap_bpf,cap_net_admin,cap_net_raw,cap_perfmon+ep PROGRAM'");
}

static void append_verifier_cure(char message[PIPELINE_MESSAGE_SIZE])
{
    /* Without this, older verifiers refuse ordinary uses of the stack. */
    if (!has_capability_or_admin(CAP_PERFMON))
        append_privileges(message);
    else
        explain_append(message,
                       "use Linux 6.1 or later, and if this is one, report this message with the "
                       "output of 'uname -r'");
}

/* The verifier's complaint is the last line of its log, apart from the statistics. */
static const char *find_complaint(const char *log, int *length)
{
    static const char statistics[] = "processed ";
    const char *complaint = NULL;

    while (*log) {
        const size_t line = strcspn(log, "\n");
        if (line > 0 && strncmp(log, statistics, sizeof(statistics) - 1) != 0) {
            complaint = log;
            *length = line < LONGEST_VERIFIER_LINE ? (int)line : LONGEST_VERIFIER_LINE;
        }
        log += line + (log[line] == '\n');
    }
    return complaint;
}

void explain_load_failure(int error, const char *verifier_log, char message[PIPELINE_MESSAGE_SIZE])
{
    int length = 0;
    const char *complaint = find_complaint(verifier_log, &length);

    snprintf(message, PIPELINE_MESSAGE_SIZE, "cannot load the XDP program: ");
    if (complaint) {
        explain_append(message, "the kernel's verifier refused it (%.*s); ", length, complaint);
        append_verifier_cure(message);
        return;
    }
    if (error == -EPERM || error == -EACCES)
        append_privileges(message);
    else if (error == -ENOMEM)
        explain_append(message, "%s; free some memory, or raise this cgroup's limit",
                       strerror(-error));
    else if (error == -EMFILE || error == -ENFILE)
        explain_append(message, "%s; raise the limit with 'ulimit -n'", strerror(-error));
    else
        explain_append(message,
                       "%s; use Linux 6.1 or later with CONFIG_BPF_SYSCALL and CONFIG_XDP_SOCKETS",
                       strerror(-error));
}

void explain_occupant(const char *device, const struct occupant *occupant,
                      char message[PIPELINE_MESSAGE_SIZE])
{
    const char *mode = occupant->generic ? "generic" : "native";
    const char *keyword = occupant->generic ? "xdpgeneric" : "xdpdrv";

    message[0] = '\0';
    if (!occupant->name[0]) {
        explain_append(
            message,
            "%s already has an XDP program (id %u, %s mode; 'bpftool prog show id %u' as root "
            "names it), which Pillion never replaces; if it is libxdp's dispatcher, run as root; "
            "if 'pillion attach' put it there, join it "
            "as root, or have root run 'pillion admit --dev %s --user %u'; otherwise stop the "
            "program that attached it, or remove it with 'ip link set dev %s %s off'",
            device, occupant->id, mode, occupant->id, device, geteuid(), device, keyword);
        return;
    }
    explain_append(
        message,
        "%s already has the XDP program '%s' (id %u, %s mode), which Pillion never replaces; ",
        device, occupant->name, occupant->id, mode);
    if (!occupant->dispatcher_id)
        explain_append(message, "to run both, have 'xdp-loader load' put it behind a dispatcher, "
                                "which takes freplace and a bpffs; otherwise ");
    if (occupant->link_id)
        explain_append(
            message,
            "stop the program that attached it, or remove it with 'bpftool link detach id %u'",
            occupant->link_id);
    else if (strcmp(occupant->name, "xdp_dispatcher") == 0)
        explain_append(message, "remove it with 'xdp-loader unload %s --all'", device);
    else
        explain_append(message, "remove it with 'ip link set dev %s %s off'", device, keyword);
}

/* Drivers agree on no error number for this, and some give no remark. */
static bool mtu_is_to_blame(const struct pipeline_config *config, const struct refusal *refusal)
{
    if (refusal->error == -ERANGE)
        return true;
    if (refusal->remark.text[0])
        return strcasestr(refusal->remark.text, "MTU") ||
               strstr(refusal->remark.text, "frame size");
    return refusal->error == -EINVAL && config->mtu > STANDARD_MTU;
}

static void append_native_cure(const struct pipeline_config *config, const struct refusal *refusal,
                               char message[PIPELINE_MESSAGE_SIZE])
{
    if (mtu_is_to_blame(config, refusal) && config->single_buffer_mtu > 0 &&
        config->single_buffer_mtu < config->mtu)
        explain_append(
            message,
            "lower the MTU from %u to %u, the largest that this driver takes ('ip link set dev "
            "%s mtu %u'; on a veth, at both ends)",
            config->mtu, config->single_buffer_mtu, config->device, config->single_buffer_mtu);
    else if (mtu_is_to_blame(config, refusal))
        explain_append(
            message,
            "lower the MTU from %u, on a veth at both ends ('ip link set dev %s mtu %d' suits "
            "every driver)",
            config->mtu, config->device, STANDARD_MTU);
    else if (refusal->error == -ENOSPC)
        explain_append(
            message,
            "give it more queues ('ethtool -L %s rx N'): a veth needs as many receive queues "
            "as its peer has transmit queues",
            config->device);
    else if (refusal->error == -EOPNOTSUPP)
        explain_append(message, "use a driver and settings that support native XDP");
    else
        explain_append(message, "see what the driver reports in 'dmesg'");
}

static const char *cause_of(const struct refusal *refusal)
{
    return refusal->remark.text[0] ? refusal->remark.text : strerror(-refusal->error);
}

void explain_refusal(const struct pipeline_config *config, const struct refusal *refusal,
                     char message[PIPELINE_MESSAGE_SIZE])
{
    const bool native = refusal->mode == PIPELINE_NATIVE;

    snprintf(message, PIPELINE_MESSAGE_SIZE, "cannot attach XDP to %s in %s mode: ", config->device,
             native ? "native" : "generic");
    if (refusal->error == -EPERM) {
        append_privileges(message);
        return;
    }
    explain_append(message, "%s; ", cause_of(refusal));
    if (refusal->error == -EEXIST || refusal->error == -EBUSY) {
        explain_append(message,
                       "remove the XDP program that 'ip link' shows on it, on its master or on a "
                       "macvlan or VLAN device above it; one of those can be started afterwards");
    } else if (native && refusal->error != -ENODEV) {
        explain_append(message, "use generic mode, or ");
        append_native_cure(config, refusal, message);
    } else {
        explain_append(message, "check the interface with 'ip link show dev %s'", config->device);
    }
}

void explain_fallback(const struct pipeline_config *config, const struct refusal *refusal,
                      char message[PIPELINE_MESSAGE_SIZE])
{
    snprintf(message, PIPELINE_MESSAGE_SIZE,
             "using generic XDP on %s, which refused native mode: %s; for native mode, ",
             config->device, cause_of(refusal));
    append_native_cure(config, refusal, message);
}
