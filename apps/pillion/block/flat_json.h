/* SPDX-License-Identifier: MIT */
/* A short cut past jansson, which would take most of the time of a large feed's load. */
#ifndef PILLION_BLOCK_FLAT_JSON_H
#define PILLION_BLOCK_FLAT_JSON_H

#include "pillion/block/fields.h"

/*
 * Finds the string under `key` in a line that is one valid object, of nothing but whole numbers and
 * ASCII strings without escapes. False says nothing about the line: ask jansson.
 */
bool flat_json_find(const char *line, const char *key, struct field *value);

#endif
