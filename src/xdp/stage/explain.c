/* SPDX-License-Identifier: MIT */
/* Why a program with the user's stage did not load. */
#include "xdp/stage/graft.h"

#include "xdp/explain.h"
#include "xdp/stage/object.h"

#include <errno.h>
#include <stdio.h>

enum {
    TOLD_LINES = 24,
    LINE_SIZE = 240,
};

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static const char *line_after(const char *line)
{
    line += strcspn(line, "\n");
    return *line ? line + 1 : line;
}

/* Copies a line, with the maps named as the user names them. */
static const char *translate(const struct stage_about *about, const char *line,
                             char text[LINE_SIZE])
{
    char aliases[STAGE_MAX_MAPS][STAGE_ALIAS_SIZE];
    size_t length = 0;

    for (unsigned i = 0; i < about->map_count; i++)
        stage_alias(about->maps[i], aliases[i]);
    while (*line && *line != '\n' && length < LINE_SIZE - STAGE_NAME_SIZE) {
        unsigned map = 0;
        while (map < about->map_count && !starts_with(line, aliases[map]))
            map++;
        if (map < about->map_count) {
            length = stpcpy(text + length, about->maps[map]) - text;
            line += strlen(aliases[map]);
        } else {
            text[length++] = *line++;
        }
    }
    text[length] = '\0';
    return text;
}

/* The log goes through the whole pipeline. What matters is the end of the last function's part. */
static void tell_end(const struct graft *graft, const char *log)
{
    const struct stage_source *source = graft->source;
    const char *last_source = NULL;
    char text[LINE_SIZE];
    unsigned count = 0;

    for (const char *line = log; *line; line = line_after(line)) {
        if (starts_with(line, "Validating ") || starts_with(line, "Func#")) {
            log = line_after(line);
            count = 0;
        } else {
            count++;
        }
    }
    for (; count > TOLD_LINES; count--, log = line_after(log))
        if (starts_with(log, "; "))
            last_source = log;
    if (last_source && !starts_with(log, "; "))
        source->tell(source->context, translate(&graft->about, last_source, text));
    for (; *log; log = line_after(log))
        if (*log != '\n' && !starts_with(log, "processed "))
            source->tell(source->context, translate(&graft->about, log, text));
}

void graft_explain(const struct graft *graft, int error, const char *log, const char *warning,
                   char message[PIPELINE_MESSAGE_SIZE])
{
    const char *complaint = NULL;
    char cause[LINE_SIZE];

    for (const char *line = log; *line; line = line_after(line))
        if (*line != '\n' && !starts_with(line, "processed "))
            complaint = line;
    if (!complaint && (error == -EPERM || error == -EMFILE || error == -ENFILE)) {
        explain_load_failure(error, "", message);
        return;
    }
    if (complaint && graft->source && graft->source->tell)
        tell_end(graft, log);
    if (!complaint && !warning[0])
        warning = strerror(-error);
    translate(&graft->about, complaint ? complaint : warning, cause);
    snprintf(message, PIPELINE_MESSAGE_SIZE,
             "%s the stage '%s' (%s), and the pipeline stays as it was; %s",
             complaint ? "the kernel's verifier refused" : "cannot load", graft->about.name, cause,
             graft->source ? "correct it, and load it again"
                           : "remove it with 'pillion stage unload', and try again");
}
