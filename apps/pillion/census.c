/* SPDX-License-Identifier: MIT */
#include "pillion/census.h"

#include <stdio.h>

#include "pillion/text.h"

json_t *census_take(const struct parts *parts)
{
    return json_pack("{s:b}", "stays", parts->descriptors[PART_LINK] < 0);
}

void census_print(const json_t *census)
{
    if (census)
        printf("  %-12s %s\n", "lasts",
               flag_in(census, "stays") ? "until 'pillion detach'" : "as long as its programs");
}
