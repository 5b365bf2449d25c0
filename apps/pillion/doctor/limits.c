/* SPDX-License-Identifier: MIT */
/* The capabilities and limits that a program started like this one would have. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "host/ephemeral.h"
#include "io/budget.h"
#include "pillion/doctor/capabilities.h"
#include "pillion/doctor/checks.h"

enum {
    FEW_DESCRIPTORS = 4096,
    FEW_PORTS = 10000,
    USUAL_FIRST_OPEN_PORT = 1024,
};

static bool is_privileged_port(unsigned port)
{
    char line[16];
    FILE *file = fopen("/proc/sys/net/ipv4/ip_unprivileged_port_start", "re");
    unsigned long first =
        file && fgets(line, sizeof(line), file) ? strtoul(line, NULL, 10) : USUAL_FIRST_OPEN_PORT;
    if (file)
        fclose(file);
    return port > 0 && port < first;
}

/* Only a warning: the program itself may well be started with more. */
static bool check_capabilities(json_t *findings, unsigned port)
{
    bool needs_bind = is_privileged_port(port);
    char missing[96];
    snprintf(missing, sizeof(missing), "%s%s%s%s", is_capable(CAP_BPF) ? "" : ", CAP_BPF",
             is_capable(CAP_NET_ADMIN) ? "" : ", CAP_NET_ADMIN",
             is_capable(CAP_NET_RAW) ? "" : ", CAP_NET_RAW",
             !needs_bind || is_capable(CAP_NET_BIND_SERVICE) ? "" : ", CAP_NET_BIND_SERVICE");
    if (!missing[0]) {
        found(findings, FINE, "privileges", "this process has the capabilities for a start");
        return true;
    }
    json_t *finding = found(findings, WARNING, "privileges",
                            "a program started like this one would lack %s", missing + 2);
    with_cure(finding, "start it as root, or grant them");
    with_command(finding, "setcap cap_bpf,cap_net_admin,cap_net_raw,cap_perfmon%s+ep PROGRAM",
                 needs_bind ? ",cap_net_bind_service" : "");
    return false;
}

/* For one worker. What other programs have locked is left out: asking would count against them. */
static void check_locked_memory(json_t *findings, const struct facts *facts, bool could_start)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    if (is_capable(CAP_IPC_LOCK) || limit.rlim_cur == RLIM_INFINITY) {
        found(findings, FINE, "memlock", "unlimited");
        return;
    }
    bool is_small =
        facts->is_virtual && facts->device.mtu + ETHERNET_HEADER + XSK_HEADROOM <= XSK_SMALL_FRAME;
    struct budget_need need = {
        .frame_size = is_small ? XSK_SMALL_FRAME : XSK_LARGE_FRAME,
        .senders = 1,
        .queues = facts->channels.receive,
        .queues_per_worker = facts->channels.receive,
    };
    struct budget budget = budget_divide(&need, limit.rlim_cur);
    size_t allowed_kib = limit.rlim_cur >> 10;
    json_t *finding;

    if (budget.bytes == budget.wanted) {
        found(findings, FINE, "memlock", "%zu KiB, of which one worker takes %zu", allowed_kib,
              budget.bytes >> 10);
        return;
    }
    if (budget.bytes > budget.left)
        finding = found(findings, could_start ? FATAL : WARNING, "memlock",
                        "%zu KiB may be locked, and the frames need at least %zu", allowed_kib,
                        budget.bytes >> 10);
    else
        finding = found(findings, NOTE, "memlock",
                        "%zu KiB leave each queue %u frames, so a long burst can overflow it",
                        allowed_kib, budget.frames.per_queue);
    with_command(with_cure(finding, "grant CAP_IPC_LOCK, or raise the limit"), "ulimit -l %zu",
                 2 * budget.wanted >> 10);
}

static void check_descriptors(json_t *findings)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    unsigned long long most = limit.rlim_max;
    if (most >= FEW_DESCRIPTORS)
        found(findings, FINE, "descriptors", "up to %llu", most);
    else
        with_command(found(findings, WARNING, "descriptors",
                           "up to %llu, which limits open files and the connections that Linux "
                           "carries",
                           most),
                     "ulimit -n 65536");
}

static void check_port_range(json_t *findings)
{
    static struct ephemeral_ports ports;
    unsigned usable = 0;
    ephemeral_ports_init(&ports, 0);
    for (uint32_t i = 0; i < ports.count; i++)
        usable += ephemeral_ports_next(&ports) != 0;

    json_t *finding =
        found(findings, usable < FEW_PORTS ? WARNING : FINE, "ports",
              "%u local ports, and so at most as many connections to one server", usable);
    if (usable < FEW_PORTS)
        with_command(
            with_cure(finding, "for a client or a proxy, widen the range or reserve fewer"),
            "sysctl net.ipv4.ip_local_port_range='15000 64999'");
}

void check_limits(json_t *findings, const struct facts *facts, unsigned port)
{
    check_locked_memory(findings, facts, check_capabilities(findings, port));
    check_descriptors(findings);
    check_port_range(findings);
}
