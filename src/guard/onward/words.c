/* SPDX-License-Identifier: MIT */
#include "guard/onward/words.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_WORDS = 32
};

bool onward_refuse(char why[ONWARD_MESSAGE_SIZE], const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why, ONWARD_MESSAGE_SIZE, format, arguments);
    va_end(arguments);
    return false;
}

bool onward_take_number(const char **text, unsigned long *number)
{
    const char *start = *text;
    char *end;

    if (!isdigit((unsigned char)start[0]) || (start[0] == '0' && isdigit((unsigned char)start[1])))
        return false;
    *number = strtoul(start, &end, 10);
    *text = end;
    return true;
}

bool onward_parse_words(const char *text, bool parse(char **words, void *item, char *why),
                        void *item, char why[ONWARD_MESSAGE_SIZE])
{
    char *words[MAX_WORDS + 1] = {0};
    char *copy = strdup(text);
    char *rest = copy;
    unsigned count = 0;

    if (!copy)
        return onward_refuse(why, "out of memory");
    while (count <= MAX_WORDS && (words[count] = strtok_r(rest, " \t\r\n", &rest)))
        count++;
    const bool is_sound =
        count <= MAX_WORDS ? parse(words, item, why) : onward_refuse(why, "it has too many words");
    free(copy);
    return is_sound;
}
