/* SPDX-License-Identifier: MIT */
/* pillion status: the programs on an interface, and how they run. */
#include "pillion/status.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/flags.h"
#include "common/log.h"
#include "pillion/interface.h"

int status_main(int argc, char **argv)
{
    const char *device = NULL;
    const struct flag flags[] = {
        {"dev", "IF", "the network interface", flag_text, &device, .required = true},
    };
    const struct command command = {
        .name = "pillion status",
        .synopsis = "--dev IF",
        .description = "Lists the programs on an interface.",
        .flags = flags,
        .flag_count = sizeof(flags) / sizeof(*flags),
    };
    command_parse(&command, argc, argv);

    struct control_program *programs = NULL;
    char title[PROGRAM_TITLE_SIZE];
    int ifindex = interface_index(device);
    int count = ifindex ? interface_programs(ifindex, &programs) : -1;
    if (count == 0)
        log_line("no Pillion program runs on %s", device);
    for (int i = 0; i < count; i++)
        puts(program_title(&programs[i], title));
    free(programs);
    return count > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
