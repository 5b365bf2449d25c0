/* SPDX-License-Identifier: MIT */
/* pillion capture: the frames that tcpdump cannot see. */
#ifndef PILLION_CAPTURE_CAPTURE_H
#define PILLION_CAPTURE_CAPTURE_H

int capture_main(int argc, char **argv);

#endif
