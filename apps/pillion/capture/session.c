/* SPDX-License-Identifier: MIT */
#include "pillion/capture/session.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>

#include "common/log.h"
#include "pillion/capture/line.h"
#include "pillion/capture/pcapng.h"
#include "pillion/interface.h"

static int meet(void *context, struct control_name name)
{
    struct session *session = context;
    struct source **link = &session->sources;
    if (name.ifindex != session->ifindex)
        return 0;
    for (; *link; link = &(*link)->next)
        if (memcmp(&(*link)->program.socket_name, &name, sizeof(name)) == 0)
            return 0;

    struct source *source = *link = calloc(1, sizeof(*source));
    if (!source)
        return -ENOMEM;
    source->program.socket_name = name;
    int error = source_open(source, session->request, session->buffer_size);
    if (!error) {
        session->open_count++;
    } else if (error != -EPIPE) {
        source_report(source, error);
        session->has_failed = true;
    }
    return 0;
}

/* control_find would connect to each, and so wake those that are idle. */
void session_find_programs(struct session *session)
{
    int error = control_list_names(meet, session);
    if (error && !session->has_failed)
        log_line("cannot look for programs in /proc/net/unix: %s; see that /proc is mounted",
                 strerror(-error));
    session->has_failed |= error != 0;
}

static void announce(struct session *session, struct source *source)
{
    char title[PROGRAM_TITLE_SIZE];
    source->is_announced = true;
    source->number = session->next_number++;
    if (!session->output.is_text)
        pcapng_interface(session->output.file, session->device, source);
    log_line("capturing %s on %s", program_title(&source->program, title), session->device);
}

/* A time after `now` comes from before the clock was set back, and must not wait for it. */
static bool write_earliest(struct session *session, uint64_t settled, uint64_t now)
{
    static uint8_t frame[CAPTURE_MAX_SNAP_LENGTH];
    struct source *from = NULL;
    struct ring_reader *earliest = NULL;

    for (struct source *source = session->sources; source; source = source->next) {
        struct ring_reader *reader = source_earliest(source);
        if (reader && (!earliest || reader->head.time < earliest->head.time)) {
            earliest = reader;
            from = source;
        }
    }
    if (!earliest || (earliest->head.time > settled && earliest->head.time <= now))
        return false;
    source_take(from, earliest, frame);
    if (session->output.is_text)
        line_print(session->output.file, &earliest->head, frame);
    else
        pcapng_frame(session->output.file, from, &earliest->head, frame);
    session->captured++;
    return true;
}

static void finish(struct session *session, struct source *source)
{
    struct source_totals totals = source_totals(source);
    char title[PROGRAM_TITLE_SIZE];
    if (source->is_corrupt) {
        log_line("%s: the memory shared with it is damaged, so its capture ends: start another",
                 program_title(&source->program, title));
        session->has_failed = true;
    }
    if (source->is_announced && !session->output.is_text)
        pcapng_statistics(session->output.file, source, totals);
    session->lost += totals.lost;
    session->open_count--;
    source_close(source);
}

static bool has_hung_up(const struct source *source)
{
    return poll(&(struct pollfd){.fd = source->connection, .events = POLLIN}, 1, 0) > 0;
}

uint64_t session_drain(struct session *session)
{
    uint64_t before = session->captured;
    for (struct source *source = session->sources; source; source = source->next) {
        if (source->memory && !source->is_announced)
            announce(session, source);
        if (source->memory && has_hung_up(source))
            source_hang_up(source);
    }

    uint64_t start = capture_clock();
    uint64_t settled = start;
    for (struct source *source = session->sources; source; source = source->next)
        settled = min_u64(settled, source_look(source, start));
    uint64_t now = capture_clock();
    while (session->captured < session->frame_limit && write_earliest(session, settled, now))
        continue;

    for (struct source *source = session->sources; source; source = source->next)
        if (source->memory &&
            (source->is_corrupt || (source->connection < 0 && !source_earliest(source))))
            finish(session, source);
    return session->captured - before;
}

void session_end(struct session *session)
{
    for (struct source *source = session->sources; source; source = source->next)
        source_hang_up(source);
    if (session->output.has_begun && !session->output.error)
        session_drain(session);
    while (session->sources) {
        struct source *source = session->sources;
        session->sources = source->next;
        if (source->memory)
            finish(session, source);
        free(source);
    }
}
