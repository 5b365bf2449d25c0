/* SPDX-License-Identifier: MIT */
#include "pillion/snapshot.h"

#include <errno.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>

#include "pillion/inquiry.h"
#include "pillion/interface.h"
#include "pillion/pipelines.h"
#include "pillion/text.h"

enum {
    MAX_QUEUES = 4096,
    MAX_LISTENERS = 4096,
};

json_t *snapshot_identify(const struct control_program *program)
{
    char interface[IF_NAMESIZE];
    bool has_interface = if_indextoname((unsigned)program->socket_name.ifindex, interface);
    bool has_user = program->user != CONTROL_UNKNOWN_USER;
    return json_pack("{s:o?, s:o?, s:o?, s:o?, s:o?}",                             //
                     "name", program->name[0] ? json_string(program->name) : NULL, //
                     "pid", program->pid ? json_integer(program->pid) : NULL,      //
                     "uid", has_user ? json_integer(program->user) : NULL,         //
                     "user", has_user ? text_user(program->user) : NULL,           //
                     "interface", has_interface ? text_string(interface) : NULL);
}

json_t *snapshot_identity(const json_t *program)
{
    static const char *const keys[] = {"name", "pid", "uid", "user", "interface", NULL};
    json_t *identity = json_object();
    copy_members(identity, program, keys);
    return identity;
}

const char *snapshot_title(const json_t *identity)
{
    static char title[PROGRAM_TITLE_SIZE];
    struct control_program program = {.pid = (pid_t)number_in(identity, "pid")};
    if (json_is_string(json_object_get(identity, "name")))
        snprintf(program.name, sizeof(program.name), "%s", string_in(identity, "name"));
    return program_title(&program, title);
}

static int read_queues(struct inquiry *inquiry, unsigned worker, json_t *queues)
{
    json_int_t cursor = 0;
    do {
        json_t *page;
        int error = inquiry_object(inquiry, "queues", worker, (uint64_t)cursor, &page);
        if (error)
            return error;
        json_array_extend(queues, json_object_get(page, "queues"));
        cursor = number_in(page, "next");
        json_decref(page);
    } while (cursor > 0 && json_array_size(queues) <= MAX_QUEUES);
    return cursor > 0 ? -EBADMSG : 0;
}

static int add_listener(void *listeners, const struct control_flow *flow)
{
    char address[INET6_ADDRSTRLEN];
    json_array_append_new(listeners, json_pack("{s:s, s:i, s:I, s:I}", "address",
                                               text_address(&flow->flow.local, address), "port",
                                               flow->flow.local_port, "queued",
                                               (json_int_t)flow->receive_queue, "backlog",
                                               (json_int_t)flow->send_queue));
    return json_array_size(listeners) > MAX_LISTENERS ? -EBADMSG : 0;
}

static int read_worker(struct inquiry *inquiry, unsigned index, json_t *workers)
{
    json_t *worker;
    json_t *queues = json_array();
    json_t *listeners = json_array();

    int error = inquiry_object(inquiry, "worker", index, 0, &worker);
    if (!error)
        error = read_queues(inquiry, index, queues);
    if (!error)
        error = inquiry_flows(inquiry, "listeners", index, add_listener, listeners);
    if (error) {
        json_decref(worker);
        worker = json_object();
    } else {
        json_object_set(worker, "queues", queues);
        json_object_set(worker, "listeners", listeners);
    }
    json_object_set_new(worker, "index", json_integer(index));
    json_object_set_new(worker, "stuck", json_boolean(error));
    json_array_append_new(workers, worker);
    json_decref(queues);
    json_decref(listeners);
    return error;
}

static int read_program(struct inquiry *inquiry, json_t *program, struct snapshot *snapshot)
{
    json_t *pipeline;
    int error = inquiry_object(inquiry, "pipeline", 0, 0, &pipeline);
    if (error)
        return error;
    json_object_set_new(program, "taken_at", json_integer(clock_now()));

    json_t *workers = json_array();
    for (unsigned index = 0; index < inquiry->worker_count && !error; index++) {
        error = read_worker(inquiry, index, workers);
        if (error == -EAGAIN) {
            inquiry_report_stuck(inquiry->program, index);
            snapshot->is_complete = false;
            error = 0;
        }
    }
    if (!error) {
        json_object_set(program, "about", inquiry->about);
        pipelines_hear(snapshot->pipelines, program, pipeline);
        json_object_set(program, "workers", workers);
    }
    json_decref(pipeline);
    json_decref(workers);
    return error;
}

static int add_program(struct snapshot *snapshot, struct control_program *found, int64_t patience,
                       bool is_needed)
{
    static struct inquiry inquiry;
    struct sockaddr_un address;

    int error = inquiry_open(&inquiry, found, patience);
    json_t *program = snapshot_identify(found);
    control_name_address(&found->socket_name, &address);
    json_object_set_new(program, "ifindex", json_integer(found->socket_name.ifindex));
    json_object_set_new(program, "socket", json_string(address.sun_path + 1));
    if (!error)
        error = read_program(&inquiry, program, snapshot);
    inquiry_close(&inquiry);
    if (error)
        json_object_set_new(program, "error", text_string(control_explain(error)));
    /* An interface's owner may read its pipeline, but not other users' programs. */
    if (error && (error != -EACCES || is_needed)) {
        program_report(found, error);
        snapshot->is_complete = false;
    }
    json_array_append_new(snapshot->programs, program);
    return error;
}

struct snapshot snapshot_take(const struct selection *selection)
{
    struct control_program *found;
    bool are_known;
    json_t *pipelines = pipelines_read(selection->ifindex, selection->census, &are_known);
    const bool needs_programs = selection->pid || json_array_size(pipelines) == 0;
    int count = selection_find(selection, needs_programs, &found);
    struct snapshot snapshot = {json_array(), pipelines, are_known && count >= needs_programs};
    int64_t patience = selection->patience;

    for (int i = 0; i < count; i++)
        patience =
            inquiry_next_patience(patience, selection->patience,
                                  add_program(&snapshot, &found[i], patience, needs_programs));
    free(found);
    return snapshot;
}

void snapshot_free(struct snapshot *snapshot)
{
    json_decref(snapshot->programs);
    json_decref(snapshot->pipelines);
}

json_t *snapshot_totals(const json_t *program)
{
    json_t *totals = json_object();
    size_t index;
    json_t *worker;
    const char *name;
    json_t *value;

    json_array_foreach (json_object_get(program, "workers"), index, worker)
        json_object_foreach (json_object_get(worker, "counters"), name, value)
            add_to_number(totals, name, json_integer_value(value));
    return totals;
}
