/* SPDX-License-Identifier: MIT */
/* pillion bench: what a NIC and its driver can do in XDP, with no work in the way. */
#ifndef PILLION_BENCH_H
#define PILLION_BENCH_H

int bench_main(int argc, char **argv);

#endif
