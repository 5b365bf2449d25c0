/* SPDX-License-Identifier: MIT */
#include "common/stack.h"

#include <ctype.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "common/log.h"

static atomic_bool library_explained;

bool flag_xdp_mode(const struct flag *flag, const char *value)
{
    bool native = strcmp(value, "native") == 0;
    if (!native && strcmp(value, "generic") != 0) {
        log_line("--%s takes native or generic, not '%s'", flag->name, value);
        return false;
    }
    *(enum pillion_xdp_mode *)flag->target = native ? PILLION_XDP_NATIVE : PILLION_XDP_GENERIC;
    return true;
}

bool flag_queues(const struct flag *flag, const char *value)
{
    char *end;
    unsigned long first = strtoul(value, &end, 10);
    unsigned long last = first;
    if (end[0] == '-' && isdigit((unsigned char)end[1]))
        last = strtoul(end + 1, &end, 10);
    if (!isdigit((unsigned char)value[0]) || *end != '\0' || first > last || last > UINT16_MAX) {
        log_line("--%s takes a queue such as 2, or a range such as 2-3, not '%s'", flag->name,
                 value);
        return false;
    }
    *(struct queue_range *)flag->target = (struct queue_range){first, last - first + 1};
    return true;
}

bool flag_io(const struct flag *flag, const char *value)
{
    bool kernel = strcmp(value, "kernel") == 0;
    if (!kernel && strcmp(value, "xdp") != 0) {
        log_line("--%s takes xdp or kernel, not '%s'", flag->name, value);
        return false;
    }
    *(enum pillion_io *)flag->target = kernel ? PILLION_IO_KERNEL : PILLION_IO_XDP;
    return true;
}

bool flag_checksum_offload(const struct flag *flag, const char *value)
{
    static const char *const words[] = {
        [PILLION_CHECKSUM_AUTO] = "auto",
        [PILLION_CHECKSUM_OFF] = "off",
        [PILLION_CHECKSUM_REQUIRED] = "required",
        [PILLION_CHECKSUM_KERNEL] = "kernel",
    };
    for (unsigned i = 0; i < sizeof(words) / sizeof(*words); i++) {
        if (strcmp(value, words[i]) == 0) {
            *(enum pillion_checksum_offload *)flag->target = i;
            return true;
        }
    }
    log_line("--%s takes auto, off, required or kernel, not '%s'", flag->name, value);
    return false;
}

static const char *flag_that_needs_xdp(const struct stack_settings *settings)
{
    if (settings->xdp_mode != PILLION_XDP_AUTO)
        return "xdp";
    if (settings->queues.count > 0)
        return "queues";
    if (settings->zero_copy)
        return "zero-copy";
    if (settings->checksum_offload != PILLION_CHECKSUM_AUTO)
        return "checksum-offload";
    return settings->drop_udp ? "drop-udp" : NULL;
}

bool stack_check_flags(const struct stack_settings *settings)
{
    if (settings->zero_copy && settings->checksum_offload == PILLION_CHECKSUM_KERNEL) {
        log_line("--checksum-offload kernel needs copy mode; leave out either it or --zero-copy");
        return false;
    }
    if (settings->io == PILLION_IO_XDP) {
        if (!settings->device)
            log_line("--dev IF is required, unless there is --io kernel");
        return settings->device;
    }
    const char *flag = flag_that_needs_xdp(settings);
    if (flag)
        log_line("--%s needs XDP; leave out either it or --io kernel", flag);
    return !flag;
}

static void log_from_library(void *context, enum pillion_log_level level, const char *message)
{
    (void)context;
    if (level == PILLION_LOG_ERROR)
        library_explained = true;
    log_line("%s%s", level == PILLION_LOG_WARNING ? "warning: " : "", message);
}

void stack_report_failure(const char *action, int result)
{
    if (!library_explained)
        log_line("cannot %s: %s", action, strerror(-result));
}

/* The usual soft limit of 1024 only protects select(), which nothing here calls. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

struct pillion *stack_open(const struct stack_settings *settings)
{
    struct pillion_options options = {
        .size = sizeof(options),
        .device = settings->device,
        .workers = (uint32_t)settings->cores,
        .xdp_mode = settings->xdp_mode,
        .flags = (settings->drop_udp ? PILLION_DROP_UDP : 0) |
                 (settings->worker_cookies ? PILLION_WORKER_COOKIES : 0) |
                 (settings->zero_copy ? PILLION_REQUIRE_ZERO_COPY : 0),
        .worker_memory = settings->worker_mebibytes << 20,
        .max_connections = settings->max_connections,
        .log = log_from_library,
        .io = settings->io,
        .first_queue = settings->queues.first,
        .queue_count = settings->queues.count,
        .checksum_offload = settings->checksum_offload,
    };
    struct pillion *stack;
    raise_descriptor_limit();
    int result = pillion_open(&options, &stack);
    if (result < 0) {
        stack_report_failure("start the stack", result);
        if (settings->io == PILLION_IO_XDP && (result == -EPERM || result == -EACCES))
            log_line("to run on Linux's own sockets instead, with no privilege, give --io kernel");
        return NULL;
    }
    return stack;
}
