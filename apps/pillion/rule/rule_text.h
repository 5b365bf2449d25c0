/* SPDX-License-Identifier: MIT */
/* A rule as the words that `pillion rule add` takes: "drop --proto udp --dport 53". */
#ifndef PILLION_RULE_RULE_TEXT_H
#define PILLION_RULE_RULE_TEXT_H

#include <jansson.h>

#include "guard/rules/rules.h"

enum {
    RULE_TEXT_SIZE = 512
};

/* Without its id and counts. Returns `text`. */
const char *rule_format(const struct rule *rule, char text[RULE_TEXT_SIZE]);

/* With them, as `pillion rule list --json` has it. */
json_t *rule_json(const struct rule *rule);

/*
 * Reads one line without its end. The id and the counts are 0. On failure, `error` has the cause
 * and the cure, and may quote any bytes of the line.
 */
bool rule_parse(const char *line, struct rule *rule, char error[RULE_TEXT_SIZE]);

#endif
