/* SPDX-License-Identifier: MIT */
/* Tries what Pillion needs of the kernel, without touching any interface. */
#include <errno.h>
#include <sys/utsname.h>

#include "io/xsk_rings.h"
#include "pillion/doctor/capabilities.h"
#include "pillion/doctor/checks.h"
#include "xdp/program.h"

static void check_sockets(json_t *findings, struct facts *facts)
{
    int probe = socket(AF_XDP, SOCK_RAW | SOCK_CLOEXEC, 0);
    int error = errno;
    facts->kernel_has_multi_buffer = true;
    if (probe < 0 && error == EPERM && !is_capable(CAP_NET_RAW)) {
        with_cure(found(findings, UNCHECKED, "kernel",
                        "it has AF_XDP, but trying multi-buffer receive takes CAP_NET_RAW"),
                  "run this as root");
        return;
    }
    if (probe < 0) {
        with_cure(
            found(findings, FATAL, "kernel", "cannot open an AF_XDP socket: %s", strerror(error)),
            error == EPERM
                ? "run outside any user namespace, and let any sandbox allow AF_XDP"
                : "use a kernel with CONFIG_XDP_SOCKETS, and let any sandbox allow AF_XDP");
        return;
    }

    /* The flags are checked before the interface is looked for, and there is none with index 0. */
    struct sockaddr_xdp nowhere = {.sxdp_family = AF_XDP, .sxdp_flags = XSK_BIND_MULTI_BUFFER};
    facts->kernel_has_multi_buffer =
        bind(probe, (struct sockaddr *)&nowhere, sizeof(nowhere)) < 0 && errno == ENODEV;
    close(probe);
    if (facts->kernel_has_multi_buffer)
        found(findings, FINE, "kernel", "AF_XDP, with multi-buffer receive");
    else
        with_cure(found(findings, NOTE, "kernel",
                        "AF_XDP has no multi-buffer receive, so it drops merged and jumbo frames"),
                  "use Linux 6.6 or later");
}

static void check_program(json_t *findings)
{
    char message[PIPELINE_MESSAGE_SIZE] = "";
    struct utsname system = {0};
    uname(&system);

    if (!is_capable(CAP_BPF) || !is_capable(CAP_NET_ADMIN)) {
        with_cure(found(findings, UNCHECKED, "kernel",
                        "trying the XDP program on Linux %s takes CAP_BPF and CAP_NET_ADMIN",
                        system.release),
                  "run this as root");
    } else if (program_try_load(message) == 0) {
        found(findings, FINE, "kernel", "Linux %s loads the XDP program", system.release);
    } else {
        char *cure = strrchr(message, ';');
        if (cure)
            *cure = '\0';
        with_cure(found(findings, FATAL, "kernel", "%s", message), "%s",
                  cure ? cure + 2 : "see the kernel's log");
    }
}

void check_kernel(json_t *findings, struct facts *facts)
{
    check_program(findings);
    check_sockets(findings, facts);
}
