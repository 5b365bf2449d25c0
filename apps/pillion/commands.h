/* SPDX-License-Identifier: MIT */
/* The commands that read a running program. Each is a row of main.c's table. */
#ifndef PILLION_COMMANDS_H
#define PILLION_COMMANDS_H

int status_main(int argc, char **argv);
int stats_main(int argc, char **argv);
int conns_main(int argc, char **argv);
int metrics_main(int argc, char **argv);

#endif
