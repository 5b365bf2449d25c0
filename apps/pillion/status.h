/* SPDX-License-Identifier: MIT */
#ifndef PILLION_STATUS_H
#define PILLION_STATUS_H

int status_main(int argc, char **argv);

#endif
