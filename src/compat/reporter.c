/* SPDX-License-Identifier: MIT */
/* A thread that prints stat_print's lines, and warns of cores that take no clients. */
#include "library.h"

#include "clock.h"
#include "notice.h"

#include <signal.h>
#include <string.h>
#include <time.h>

enum {
    /* Contexts start side by side, and get this long to catch up with the first listener. */
    GRACE_SECONDS = 2,
    MAX_COUNTERS = 256,
};

struct traffic {
    double seconds;
    uint64_t flows;
    uint64_t segments_in, bytes_in;
    uint64_t segments_out, bytes_out;
};

/* All under the library's lock. */
static pthread_cond_t news = PTHREAD_COND_INITIALIZER;
static pthread_t thread;
static bool running;
static unsigned seconds_to_check; /* 0: no check is due */

static struct traffic read_traffic(void)
{
    struct pillion_counter counters[MAX_COUNTERS];
    struct traffic traffic = {.seconds = (double)clock_us() / 1e6};
    const struct {
        const char *name;
        uint64_t *value;
    } wanted[] = {
        {"current_connections", &traffic.flows},    {"segments_received", &traffic.segments_in},
        {"bytes_received", &traffic.bytes_in},      {"segments_sent", &traffic.segments_out},
        {"bytes_acknowledged", &traffic.bytes_out},
    };
    int count = pillion_counters(library.stack, counters, MAX_COUNTERS);
    for (int i = 0; i < count && i < MAX_COUNTERS; i++)
        for (size_t k = 0; k < sizeof(wanted) / sizeof(*wanted); k++)
            if (strcmp(counters[i].name, wanted[k].name) == 0)
                *wanted[k].value = counters[i].value;
    return traffic;
}

static void print_traffic(struct traffic *last)
{
    struct traffic now = read_traffic();
    double seconds = now.seconds - last->seconds;
    notice("%s: flows: %llu, RX: %.0f pps, %.3f Gbps, TX: %.0f pps, %.3f Gbps",
           library.settings.ports[0], (unsigned long long)now.flows,
           (double)(now.segments_in - last->segments_in) / seconds,
           (double)(now.bytes_in - last->bytes_in) * 8e-9 / seconds,
           (double)(now.segments_out - last->segments_out) / seconds,
           (double)(now.bytes_out - last->bytes_out) * 8e-9 / seconds);
    *last = now;
}

static void check_listeners(void)
{
    int cores = library.settings.conf.num_cores;
    int deaf = 0;
    int example = 0;
    for (int core = cores - 1; core >= 0; core--) {
        if (library.listeners[core] == 0) {
            deaf++;
            example = core;
        }
    }
    if (deaf > 0 && deaf < cores)
        notice("no listener on %d of %d cores, such as core %d, so their share of the clients is "
               "reset: listen in a context on each core, or lower num_cores",
               deaf, cores, example);
}

static bool prints_statistics(void)
{
    return library.settings.prints_statistics && library.settings.io == PILLION_IO_XDP;
}

static void *report(void *unused)
{
    pthread_mutex_lock(&library.lock);
    struct traffic last = read_traffic();
    while (running) {
        if (!prints_statistics() && seconds_to_check == 0) {
            pthread_cond_wait(&news, &library.lock);
            continue;
        }
        struct timespec due;
        clock_gettime(CLOCK_MONOTONIC, &due);
        due.tv_sec++;
        while (running && pthread_cond_clockwait(&news, &library.lock, CLOCK_MONOTONIC, &due) == 0)
            continue;
        if (running && prints_statistics())
            print_traffic(&last);
        if (running && seconds_to_check > 0 && --seconds_to_check == 0)
            check_listeners();
    }
    pthread_mutex_unlock(&library.lock);
    return unused;
}

static bool has_cores_to_check(void)
{
    const struct settings *settings = &library.settings;
    return settings->conf.num_cores > 1 && !settings->multiprocess &&
           settings->io == PILLION_IO_XDP;
}

void reporter_start(void)
{
    if (library.settings.prints_statistics && !prints_statistics())
        notice("with io = kernel, stat_print has nothing to print: use `ss` or `nstat`");
    if (!prints_statistics() && !has_cores_to_check())
        return;

    /* Signals are the program's. */
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int error = pthread_create(&thread, NULL, report, NULL);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    running = error == 0;
    if (running)
        pthread_setname_np(thread, "mtcp-reporter");
    else
        notice("cannot start the thread for statistics and warnings: %s", strerror(error));
}

void reporter_stop(void)
{
    pthread_mutex_lock(&library.lock);
    bool was_running = running;
    running = false;
    seconds_to_check = 0;
    pthread_cond_signal(&news);
    pthread_mutex_unlock(&library.lock);
    if (was_running)
        pthread_join(thread, NULL);
}

void reporter_count_listener(int core, int change)
{
    pthread_mutex_lock(&library.lock);
    library.listeners[core] += change;
    if (has_cores_to_check()) {
        seconds_to_check = GRACE_SECONDS + 1;
        pthread_cond_signal(&news);
    }
    pthread_mutex_unlock(&library.lock);
}
