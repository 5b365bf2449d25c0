/* SPDX-License-Identifier: MIT */
/* Picks a subcommand from a table. One with subcommands of its own does the same again. */
#ifndef PILLION_SUBCOMMAND_H
#define PILLION_SUBCOMMAND_H

struct subcommand {
    const char *name;
    const char *summary;
    int (*run)(int argc, char **argv); /* as main, with the subcommand's name in argv[0] */
};

/* The table ends with a row that has no name. `name` is the command so far, such as "pillion". */
int subcommand_run(const char *name, const char *description, const struct subcommand *table,
                   int argc, char **argv);

#endif
