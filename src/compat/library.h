/* SPDX-License-Identifier: MIT */
/* What the process's contexts share. mTCP's API has no handle for it, so it is global. */
#pragma once

#include "settings.h"
#include "tables.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#define PUBLIC __attribute__((visibility("default")))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

struct library {
    pthread_mutex_t lock;
    bool initialised;
    struct settings settings;
    struct tables tables;
    /* With `multiprocess` it is opened for the first context, on that core's queue. */
    struct pillion *stack;
    int own_core;
    struct mtcp_context *contexts[MAX_CORES];
    unsigned listeners[MAX_CORES];
};

extern struct library library;

static inline int fail(int error)
{
    errno = error;
    return -1;
}

/* library.c. Needs the lock. NULL once a notice has told why. */
struct pillion_worker *library_worker_for(int core);

/* signals.c */
extern atomic_uint interrupt_count;
extern atomic_bool exit_is_forced;
void signals_install(bool always_force_exit);
/* The stack whose waits SIGINT ends, or NULL. On return no handler uses the previous one. */
void signals_set_stack(struct pillion *stack);
void signals_restore(void);

/* reporter.c. Start and stop need the lock to be held and free respectively. */
void reporter_start(void);
void reporter_stop(void);
/* A core has one listener more, or one fewer. */
void reporter_count_listener(int core, int change);

/* pipe.c. Safe in a signal handler. */
void pipes_wake_all(void);
