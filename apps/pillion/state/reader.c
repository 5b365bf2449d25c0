/* SPDX-License-Identifier: MIT */
#include "pillion/state/reader.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char blanks[] = " \t";

char *reader_word(struct reader *reader)
{
    char *word = reader->rest + strspn(reader->rest, blanks);
    reader->rest = word + strcspn(word, blanks);
    if (*reader->rest)
        *reader->rest++ = '\0';
    return word;
}

char *reader_rest(struct reader *reader)
{
    char *rest = reader->rest;
    reader->rest += strlen(rest);
    return rest;
}

bool reader_refuse(struct reader *reader, const char *word, const char *cause)
{
    char excerpt[EXCERPT_SIZE];
    return lines_refuse(reader->lines, "'%s' %s", excerpt_of(word, strlen(word), excerpt), cause);
}

bool reader_number(struct reader *reader, const char *word, uint64_t least, uint64_t most,
                   uint64_t *number)
{
    char cause[128];
    char *end;

    errno = 0;
    *number = strtoull(word, &end, 10);
    if (isdigit((unsigned char)word[0]) && (word[0] != '0' || !word[1]) && !*end && !errno &&
        *number >= least && *number <= most)
        return true;
    snprintf(cause, sizeof(cause),
             "is not a number from %" PRIu64 " to %" PRIu64 " without leading zeros", least, most);
    return reader_refuse(reader, word, cause);
}

const char *assigned_value(const char *word, const char *name)
{
    const size_t length = strlen(name);
    return strncmp(word, name, length) == 0 && word[length] == '=' ? word + length + 1 : NULL;
}

bool reader_once(struct reader *reader, const char *word, unsigned *seen, size_t kind)
{
    if (*seen & 1U << kind)
        return reader_refuse(reader, word, "is the second of its kind, and there can be only one");
    *seen |= 1U << kind;
    return true;
}

size_t assigned_name(const char *word, const char *const *names)
{
    size_t i = 0;

    word += strspn(word, blanks);
    while (names[i] && !assigned_value(word, names[i]))
        i++;
    return i;
}
