/* SPDX-License-Identifier: MIT */
/* One run: two hosts, the link between them, and their applications, on a virtual clock. */
#pragma once

#include "common/invariants.h"
#include "common/memory.h"
#include "network/link.h"
#include "network/reach.h"

enum {
    LISTENER_TOKEN = MAX_SESSIONS /* a connection's token is its session */
};

/* One end of a session. */
struct application {
    const struct application_plan *plan;
    struct host *host;
    struct application *peer;
    unsigned session;
    struct tcp_connection *connection; /* while it holds one */

    uint64_t connects_at; /* these times are NEVER when nothing is planned */
    uint64_t resumes_reading_at;
    uint64_t resumes_writing_at;
    uint64_t quits_at;
    unsigned pauses_left;
    uint8_t *reserved;
    uint32_t reserved_length;

    uint32_t written;
    uint32_t read;
    bool saw_end;
    bool has_event;
    unsigned readiness; /* when last looked at */
    uint32_t last_snd_una;
    uint32_t last_rcv_edge;
    uint32_t last_ts_recent;
    bool was_synchronised;

    uint64_t opened_at;
    uint64_t closed_at;
    int error;
    bool left_an_orphan;
    bool hung; /* it was still waiting when all had gone quiet */
};

struct host {
    struct world *world;
    const struct host_plan *plan;
    unsigned index;
    uint64_t clock_offset;
    uint32_t mtu;
    struct arena *arena;
    struct tcp_stack *stack;
    struct tcp_listener *listener;
    bool may_accept;
    bool starving;
    struct hoard hoard;
    struct application applications[MAX_SESSIONS];
};

struct world {
    struct plan plan;
    struct random random;
    struct reach *reach;
    bool traces;
    uint64_t now;
    uint64_t last_progress;
    struct one_way_link links[2]; /* indexed by the sending host */
    struct host hosts[2];
};

/* world.c. A run that goes wrong ends the process, as a sanitizer's report would. */
void world_run(uint64_t seed, struct reach *reach, bool traces);
__attribute__((noreturn, format(printf, 2, 3))) void world_fail(const struct world *world,
                                                                const char *format, ...);

/* host.c */
void host_start(struct world *world, unsigned index);
uint64_t host_next_step(const struct host *host);
void host_step(struct host *host);
void host_finish(struct host *host);

/* clock.c: the reading of a host's clock at the start of the run. */
uint64_t clock_choose(struct world *world, unsigned index);

/* application.c */
void application_init(struct host *host, unsigned session);
void application_adopt(struct application *application, struct tcp_connection *connection);
uint64_t application_next_step(const struct application *application);
void application_step(struct application *application);
void application_close(struct application *application);

/* observe.c */
void observe_frame(const struct host *host, const uint8_t *frame, uint32_t length);
/* Before the application acts, and after the host's step. */
void observe_events(const struct application *application);
void observe_connection(struct application *application);
void trace_frame(const struct host *host, const char *verb, const struct segment *segment);

/* verdict.c */
void judge_run(struct world *world);
