/* SPDX-License-Identifier: MIT */
/* pillion doctor: what would stop or slow Pillion on an interface. It changes nothing. */
#ifndef PILLION_DOCTOR_DOCTOR_H
#define PILLION_DOCTOR_DOCTOR_H

int doctor_main(int argc, char **argv);

#endif
