/* SPDX-License-Identifier: MIT */
#ifndef PILLION_BLOCK_BLOCK_H
#define PILLION_BLOCK_BLOCK_H

int block_main(int argc, char **argv);
int allow_main(int argc, char **argv);
int confirm_main(int argc, char **argv);
int rollback_main(int argc, char **argv);

#endif
