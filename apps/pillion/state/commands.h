/* SPDX-License-Identifier: MIT */
#ifndef PILLION_STATE_COMMANDS_H
#define PILLION_STATE_COMMANDS_H

int save_main(int argc, char **argv);
int restore_main(int argc, char **argv);

#endif
