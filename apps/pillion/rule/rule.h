/* SPDX-License-Identifier: MIT */
/* pillion rule */
#ifndef PILLION_RULE_RULE_H
#define PILLION_RULE_RULE_H

int rule_main(int argc, char **argv);

#endif
