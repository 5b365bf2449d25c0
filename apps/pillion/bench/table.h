/* SPDX-License-Identifier: MIT */
/* The benchmark's results for people, a row at a time. */
#ifndef PILLION_BENCH_TABLE_H
#define PILLION_BENCH_TABLE_H

#include <jansson.h>
#include <stdbool.h>

void table_print_head(const json_t *report);
void table_print_result(const json_t *result, bool by_queue);

#endif
