/* SPDX-License-Identifier: MIT */
#include "pillion/inquiry.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "pillion/interface.h"
#include "pillion/text.h"

enum {
    LONGEST_WORD = 64,
    MAX_DEPTH = 4,
    IMPATIENCE = 10,
};

static int time_left(const struct inquiry *inquiry)
{
    return (int)timeout_until(inquiry->deadline, clock_now(), MILLISECOND);
}

/* Returns the reply's size. */
static int ask(struct inquiry *inquiry, const char *verb, unsigned worker, uint64_t cursor)
{
    struct control_page_request page = {worker, cursor};
    struct control_message request = {.data = &page, .size = sizeof(page)};
    struct control_message reply;
    int error;

    do {
        if (time_left(inquiry) == 0)
            return -ETIMEDOUT;
        reply = (struct control_message){.data = inquiry->reply, .size = sizeof(inquiry->reply)};
        error = control_ask(inquiry->connection, verb, &request, &reply, time_left(inquiry));
    } while (error == -EAGAIN && clock_now() < inquiry->deadline - inquiry->patience / 2);
    control_close_descriptors(&reply);
    return error ? error : (int)reply.size;
}

static bool is_identifier(const char *text)
{
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789_");
    return length > 0 && length <= LONGEST_WORD && text[length] == '\0';
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than MAX_DEPTH
static bool is_tame(json_t *value, unsigned depth)
{
    const char *key;
    size_t index;
    json_t *member;

    if (depth > MAX_DEPTH)
        return false;
    json_object_foreach (value, key, member)
        if (!is_identifier(key) || !is_tame(member, depth + 1))
            return false;
    json_array_foreach (value, index, member)
        if (!is_tame(member, depth + 1))
            return false;
    if (json_is_string(value))
        return json_string_length(value) <= LONGEST_WORD &&
               text_is_printable(json_string_value(value));
    return !json_is_real(value) && json_integer_value(value) >= 0;
}

int inquiry_object(struct inquiry *inquiry, const char *verb, unsigned worker, uint64_t cursor,
                   json_t **object)
{
    *object = NULL;
    int size = ask(inquiry, verb, worker, cursor);
    if (size < 0)
        return size;
    json_t *parsed = json_loadb(inquiry->reply, (size_t)size, 0, NULL);
    if (!json_is_object(parsed) || !is_tame(parsed, 0)) {
        json_decref(parsed);
        return -EBADMSG;
    }
    *object = parsed;
    return 0;
}

/* A later release may have states and timers that this one lacks. */
static void tame_flow(struct control_flow *flow)
{
    flow->state = flow->state < CONTROL_STATE_COUNT ? flow->state : 0;
    flow->timer = flow->timer < CONTROL_TIMER_COUNT ? flow->timer : CONTROL_NO_TIMER;
    flow->congestion[sizeof(flow->congestion) - 1] = '\0';
    if (!is_identifier(flow->congestion))
        memcpy(flow->congestion, "unknown", sizeof("unknown"));
}

int inquiry_flows(struct inquiry *inquiry, const char *verb, unsigned worker,
                  int (*take)(void *context, const struct control_flow *flow), void *context)
{
    struct control_page page;
    struct control_flow flow;

    for (uint64_t cursor = 0; cursor != CONTROL_LAST_PAGE; cursor = page.next) {
        int size = ask(inquiry, verb, worker, cursor);
        if (size < 0)
            return size;
        memcpy(&page, inquiry->reply, sizeof(page));
        if ((size_t)size < sizeof(page) || page.record_size < sizeof(flow) || page.next <= cursor ||
            page.count > ((size_t)size - sizeof(page)) / page.record_size)
            return -EBADMSG;
        for (size_t i = 0; i < page.count; i++) {
            memcpy(&flow, inquiry->reply + sizeof(page) + i * page.record_size, sizeof(flow));
            tame_flow(&flow);
            int error = take(context, &flow);
            if (error)
                return error;
        }
        if (inquiry->is_unhurried)
            inquiry->deadline = clock_now() + inquiry->patience;
    }
    return 0;
}

int inquiry_open(struct inquiry *inquiry, struct control_program *program, int64_t patience)
{
    inquiry->program = program;
    inquiry->patience = patience;
    inquiry->deadline = clock_now() + patience;
    inquiry->about = NULL;
    inquiry->worker_count = 0;
    inquiry->is_unhurried = false;
    inquiry->connection = control_connect(program, time_left(inquiry));
    if (inquiry->connection < 0)
        return inquiry->connection;
    int error = inquiry_object(inquiry, "program", 0, 0, &inquiry->about);
    if (error)
        return error;
    json_int_t workers = number_in(inquiry->about, "worker_count");
    if (workers < 1 || workers > INQUIRY_MAX_WORKERS)
        return -EBADMSG;
    inquiry->worker_count = (unsigned)workers;
    return 0;
}

void inquiry_close(struct inquiry *inquiry)
{
    if (inquiry->connection >= 0)
        close(inquiry->connection);
    json_decref(inquiry->about);
}

void inquiry_report_stuck(const struct control_program *program, unsigned worker)
{
    char title[PROGRAM_TITLE_SIZE];
    log_line("%s: worker %u is stuck inside the library, and is left out: see whether the "
             "program's log is blocked, as by a full pipe",
             program_title(program, title), worker);
}

int64_t inquiry_next_patience(int64_t patience, int64_t full, int error)
{
    return error == -ETIMEDOUT ? full / IMPATIENCE : patience;
}
