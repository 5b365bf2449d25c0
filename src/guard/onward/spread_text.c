/* SPDX-License-Identifier: MIT */
#include "guard/onward/spread.h"

#include <stdio.h>
#include <string.h>

const char *spread_format(const struct spread_settings *settings, char text[SPREAD_TEXT_SIZE])
{
    char cpus[CPUS_TEXT_SIZE];
    snprintf(text, SPREAD_TEXT_SIZE, "cpus %s queue %u%s", cpus_format(&settings->cpus, cpus),
             settings->queue_size, settings->no_ports ? " no-ports" : "");
    return text;
}

static bool parse_queue_size(const char *word, uint32_t *size, char *why)
{
    const char *rest = word;
    unsigned long number;

    if (!onward_take_number(&rest, &number) || *rest || number < SPREAD_MIN_QUEUE ||
        number > SPREAD_MAX_QUEUE)
        return onward_refuse(why, "'%.64s' is no queue size; give from %d to %d frames", word,
                             SPREAD_MIN_QUEUE, SPREAD_MAX_QUEUE);
    *size = number;
    return true;
}

static bool parse_words(char **words, void *item, char *why)
{
    struct spread_settings *settings = item;

    if (!words[0] || !words[1] || strcmp(words[0], "cpus") != 0)
        return onward_refuse(why, "the settings start with 'cpus LIST'");
    bool is_sound = cpus_parse(words[1], &settings->cpus, why);
    for (words += 2; is_sound && words[0]; words++) {
        if (strcmp(words[0], "no-ports") == 0)
            settings->no_ports = true;
        else if (words[1] && strcmp(words[0], "queue") == 0)
            is_sound = parse_queue_size(*++words, &settings->queue_size, why);
        else
            return onward_refuse(why, "expected 'queue FRAMES' or 'no-ports' at '%.64s'", words[0]);
    }
    return is_sound;
}

bool spread_parse(const char *text, struct spread_settings *settings, char why[ONWARD_MESSAGE_SIZE])
{
    *settings = (struct spread_settings){.queue_size = SPREAD_DEFAULT_QUEUE};
    return onward_parse_words(text, parse_words, settings, why);
}
