/* SPDX-License-Identifier: MIT */
/* Command lines: one table gives the parser, its error messages and --help. */
#ifndef COMMON_FLAGS_H
#define COMMON_FLAGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    EXIT_USAGE = 2
};

struct flag;

/* Stores the value in the flag's target, or logs what is wrong with it. */
typedef bool flag_parser(const struct flag *flag, const char *value);

struct flag {
    const char *name;
    const char *value_name; /* NULL if it takes no value */
    const char *help;
    flag_parser *parse;
    void *target;
    double minimum;
    double maximum;
    char letter;
    bool required;
};

flag_parser flag_switch;  /* bool */
flag_parser flag_text;    /* const char *, not empty */
flag_parser flag_integer; /* uint64_t */
flag_parser flag_decimal; /* double */
flag_parser flag_seconds; /* int64_t, in nanoseconds */

struct command {
    const char *name;
    const char *synopsis;
    const char *description;
    const struct flag *flags;
    size_t flag_count;
    const char *operand_name; /* NULL if it takes no operand */
    const char **operand;
    char ***operands; /* instead of those two: takes any number, which end with NULL */
};

/* Exits after --help, --version or wrong usage. */
void command_parse(const struct command *command, int argc, char **argv);

/* Ends the program, after the caller has logged what is wrong. */
_Noreturn void command_exit_usage(const char *name);

#endif
