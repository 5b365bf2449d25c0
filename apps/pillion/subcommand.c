/* SPDX-License-Identifier: MIT */
#include "pillion/subcommand.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/flags.h"
#include "common/log.h"

static void print_help(const char *name, const char *description, const struct subcommand *table)
{
    printf("Usage: %s COMMAND [FLAG]...\n\n%s\n\n", name, description);
    for (const struct subcommand *row = table; row->name; row++)
        printf("  %-10s %s\n", row->name, row->summary);
    printf("\n'%s COMMAND --help' gives a command's flags, and '%s --version' the version.\n"
           "Exit status: 0 success, 1 failure, 2 wrong usage.\n",
           name, name);
}

static int finish_output(int status)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    log_line("cannot write to standard output: %s; send it somewhere else", strerror(errno));
    clearerr(stdout);
    return EXIT_FAILURE;
}

int subcommand_run(const char *name, const char *description, const struct subcommand *table,
                   int argc, char **argv)
{
    log_set_program(name);
    if (argc < 2) {
        log_line("name a command, such as '%s'", table->name);
        command_exit_usage(name);
    }
    for (const struct subcommand *row = table; row->name; row++)
        if (strcmp(argv[1], row->name) == 0)
            return finish_output(row->run(argc - 1, argv + 1));

    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0) {
        print_help(name, description, table);
    } else if (strcmp(argv[1], "--version") == 0) {
        printf("%s %s\n", name, PILLION_VERSION);
    } else {
        log_line(argv[1][0] == '-' ? "name a command before '%s'" : "unknown command '%s'",
                 argv[1]);
        command_exit_usage(name);
    }
    return finish_output(EXIT_SUCCESS);
}
