/* SPDX-License-Identifier: MIT */
/* Which programs a command looks at, and how long it waits for them. */
#ifndef PILLION_SELECTION_H
#define PILLION_SELECTION_H

#include "common/clock.h"
#include "common/flags.h"
#include "control/client.h"
#include "pillion/pipelines.h"

struct selection {
    const char *device;
    bool all;
    pipelines_census_fn *census; /* NULL to leave the optional stages unread */
    uint64_t pid;                /* 0 for any */
    int64_t patience;            /* with each program */
    int ifindex;                 /* CONTROL_ANY_INTERFACE for all, 0 if none has that name */
};

/* Rows for a command's table of flags. */
// clang-format off
#define SELECTION_FLAGS(selection)                                                                 \
    {"dev", "IF", "the network interface", flag_text, .target = &(selection)->device},             \
    {"all", NULL, "instead: programs on any interface, or on none", flag_switch,                   \
     .target = &(selection)->all},                                                                 \
    {"pid", "PID", "only this process", flag_integer, &(selection)->pid, .minimum = 1,             \
     .maximum = INT32_MAX},                                                                        \
    {"timeout", "SECONDS", "how long to wait for a program (5)", flag_seconds,                     \
     &(selection)->patience, .minimum = 0.1, .maximum = 3600}
// clang-format on

/* As command_parse, for a command with those flags. Then as selection_resolve. */
bool selection_parse(struct selection *selection, const struct command *command, int argc,
                     char **argv);

/* Looks up the interface that has the name now. If none has, it logs that and returns false. */
bool selection_resolve(struct selection *selection);

/* As control_find, but it logs a failure, and that there are none if some are needed. */
int selection_find(const struct selection *selection, bool are_needed,
                   struct control_program **programs);

#endif
