/* SPDX-License-Identifier: MIT */
#include "pillion/attach/attach.h"

#include <errno.h>
#include <stdlib.h>

#include "common/log.h"
#include "common/stack.h"
#include "guard/plan.h"
#include "pillion/interface.h"
#include "xdp/program.h"

bool attach_pipeline(struct target *target, const struct attachment *wanted)
{
    const int ifindex = interface_index(wanted->device);
    char message[PIPELINE_MESSAGE_SIZE];
    struct recipe recipe = {0};
    struct parts loaded;

    parts_init(&target->parts);
    if (!ifindex)
        return false;
    int error = target_find(target, wanted->device, ifindex, message);
    target->config.mode = wanted->mode;
    if (error == -ENOENT) {
        plan_stages(&recipe, STAGE_LISTS);
        error = program_start_lasting(&target->parts, &recipe, &target->config, message);
    } else if (!error) {
        recipe = recipe_like(&target->parts);
        plan_stages(&recipe, STAGE_LISTS);
        error = load_program(&recipe, &target->parts, &loaded, message);
        if (!error)
            return target_swap(target, &loaded) == 0;
    }
    if (message[0])
        log_line("%s%s", error ? "" : "warning: ", message);
    return !error;
}

int attach_main(int argc, char **argv)
{
    struct attachment wanted = {0};
    enum pillion_xdp_mode mode = PILLION_XDP_AUTO;
    const struct flag flags[] = {
        {"dev", "IF", "the network interface", flag_text, &wanted.device, .required = true},
        {"xdp", "MODE", "native or generic (native if the driver has it)", flag_xdp_mode,
         .target = &mode},
    };
    const struct command command = {
        .name = "pillion attach",
        .synopsis = "--dev IF [--xdp native|generic]",
        .description = "Puts Pillion's XDP pipeline on an interface, where it stays.",
        .flags = flags,
        .flag_count = sizeof(flags) / sizeof(*flags),
    };
    command_parse(&command, argc, argv);
    if (mode != PILLION_XDP_AUTO)
        wanted.mode = mode == PILLION_XDP_NATIVE ? PIPELINE_NATIVE : PIPELINE_GENERIC;

    struct target target;
    const bool is_attached = attach_pipeline(&target, &wanted);
    target_close(&target);
    return is_attached ? EXIT_SUCCESS : EXIT_FAILURE;
}
