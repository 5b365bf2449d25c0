/* SPDX-License-Identifier: MIT */
#include <stdlib.h>
#include <string.h>

#include "common/flags.h"
#include "common/log.h"
#include "pillion/attach/attach.h"
#include "xdp/program.h"

int detach_main(int argc, char **argv)
{
    const char *device = NULL;
    const struct flag flags[] = {
        {"dev", "IF", "the network interface", flag_text, &device, .required = true},
    };
    const struct command command = {
        .name = "pillion detach",
        .synopsis = "--dev IF",
        .description = "Takes off the pipeline that 'pillion attach' put on an interface.",
        .flags = flags,
        .flag_count = sizeof(flags) / sizeof(*flags),
    };
    command_parse(&command, argc, argv);

    struct target target;
    bool is_done = target_open(&target, device, 0);
    const int error = is_done ? program_remove(target.config.ifindex, target.parts.mode,
                                               target.parts.descriptors[PART_PROGRAM])
                              : 0;
    if (error)
        log_line("cannot detach from %s: %s", device, strerror(-error));
    target_close(&target);
    return is_done && !error ? EXIT_SUCCESS : EXIT_FAILURE;
}
