/* SPDX-License-Identifier: MIT */
#include "on_pillion.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

static void print_message(void *context, enum pillion_log_level level, const char *message)
{
    (void)context;
    warnx("%s%s", level == PILLION_LOG_WARNING ? "warning: " : "", message);
}

static enum pillion_xdp_mode parse_xdp_mode(const char *text)
{
    if (!text)
        return PILLION_XDP_AUTO;
    if (strcmp(text, "native") == 0)
        return PILLION_XDP_NATIVE;
    if (strcmp(text, "generic") == 0)
        return PILLION_XDP_GENERIC;
    fail_usage("--xdp takes native or generic, not '%s'", text);
}

struct pillion *open_stack(const char *device, const char *xdp_mode)
{
    struct pillion *stack;
    const struct pillion_options options = {.size = sizeof(options),
                                            .device = device,
                                            .xdp_mode = parse_xdp_mode(xdp_mode),
                                            .log = print_message};

    if (pillion_open(&options, &stack) < 0)
        exit(EXIT_FAILURE);
    return stack;
}
