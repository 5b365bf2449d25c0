/* SPDX-License-Identifier: MIT */
#include "pillion/block/duration.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"

int64_t duration_parse(const char *text)
{
    static const char units[] = "wdhms";
    static const double unit_seconds[] = {604800, 86400, 3600, 60, 1};
    const char *next_unit = units;
    double seconds = 0;

    while (*text) {
        const size_t length = strspn(text, "0123456789.");
        char *end;
        const double number = strtod(text, &end);
        /* "1h30" could mean minutes or seconds. */
        const char *unit = *end ? strchr(next_unit, *end) : next_unit == units ? "s" : NULL;
        if (!length || end != text + length || !unit)
            return 0;
        unit = strchr(units, *unit);
        seconds += number * unit_seconds[unit - units];
        next_unit = unit + 1;
        text = *end ? end + 1 : end;
    }
    if (seconds < 0.001 || seconds > LONGEST_DURATION_DAYS * 86400.0)
        return 0;
    return (int64_t)(seconds * (double)SECOND);
}
