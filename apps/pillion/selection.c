/* SPDX-License-Identifier: MIT */
#include "pillion/selection.h"

#include <inttypes.h>

#include "common/log.h"
#include "pillion/interface.h"
#include "pillion/text.h"

bool selection_parse(struct selection *selection, const struct command *command, int argc,
                     char **argv)
{
    *selection = (struct selection){.patience = 5 * SECOND};
    command_parse(command, argc, argv);
    text_exit_without_memory();
    if (selection->all == (selection->device != NULL)) {
        log_line(selection->all ? "give --dev IF or --all, not both"
                                : "--dev IF is required, or --all");
        command_exit_usage(command->name);
    }
    return selection_resolve(selection);
}

bool selection_resolve(struct selection *selection)
{
    selection->ifindex =
        selection->device ? interface_index(selection->device) : CONTROL_ANY_INTERFACE;
    return selection->ifindex != 0;
}

static void report_none(const struct selection *selection, int others)
{
    if (others > 0)
        log_line("process %" PRIu64 " is not among the Pillion programs here: leave --pid out to "
                 "see them",
                 selection->pid);
    else if (selection->all)
        log_line("no Pillion program runs in this network namespace: start one, or enter its "
                 "namespace (`ip netns exec`, `nsenter --net`)");
    else
        log_line("no Pillion program runs on %s: start one, or look elsewhere with --all",
                 selection->device);
}

int selection_find(const struct selection *selection, bool are_needed,
                   struct control_program **programs)
{
    *programs = NULL;
    if (selection->ifindex == 0)
        return 0;
    int found = interface_programs(selection->ifindex, programs);
    int count = 0;
    for (int i = 0; i < found; i++)
        if (!selection->pid || selection->pid == (uint64_t)(*programs)[i].pid)
            (*programs)[count++] = (*programs)[i];
    if (found >= 0 && count == 0 && are_needed)
        report_none(selection, found);
    return found < 0 ? found : count;
}
