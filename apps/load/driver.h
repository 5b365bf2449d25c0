/* SPDX-License-Identifier: MIT */
/* One worker's event loop: it hands the schedule's requests to the clients. */
#ifndef LOAD_DRIVER_H
#define LOAD_DRIVER_H

#include "common/crew.h"
#include "load/clients.h"
#include "load/schedule.h"

/* How long a counted run goes on while every request fails without a response. */
enum {
    DRIVER_PATIENCE_SECONDS = 10
};

enum driver_outcome {
    DRIVER_FINISHED,    /* or was ordered to quit */
    DRIVER_UNREACHABLE, /* the clients know why */
    DRIVER_GAVE_UP,
    DRIVER_FAILED, /* and has logged why */
};

struct driver {
    const struct settings *settings;
    unsigned index;
    enum driver_outcome outcome;
    struct schedule schedule;
    struct clients clients;
};

/* Returns NULL when memory is short. */
struct driver *driver_create(const struct settings *settings, const struct target *target,
                             struct pillion_worker *worker, unsigned index);

/* Runs its share of the load. If it cannot, it orders the whole crew to quit. */
void driver_run(struct driver *driver, struct crew *crew);

void driver_free(struct driver *driver);

#endif
