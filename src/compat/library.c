/* SPDX-License-Identifier: MIT */
/* The life of the library, and its settings. */
#include "library.h"

#include "notice.h"

#include <unistd.h>

enum {
    /* How long mtcp_destroy waits for peers to take what was written; less after a SIGINT. */
    LINGER_MS = 30000,
    INTERRUPTED_LINGER_MS = 1000,
    LEAST_WORKER_MEMORY = 1 << 30,
    MEMORY_PER_ID = 2048,
};

struct library library = {.lock = PTHREAD_MUTEX_INITIALIZER, .settings = DEFAULT_SETTINGS};

static void pass_on(void *context, enum pillion_log_level level, const char *message)
{
    (void)context;
    (void)level;
    notice("%s", message);
}

static bool open_stack(int core)
{
    const struct settings *settings = &library.settings;
    size_t memory = (size_t)settings->conf.max_concurrency * MEMORY_PER_ID;
    bool has_xdp = settings->io == PILLION_IO_XDP;
    bool has_own_queue = settings->multiprocess && has_xdp;
    struct pillion_options options = {
        .size = sizeof(options),
        .device = settings->port_count > 0 ? settings->ports[0] : NULL,
        .workers = settings->multiprocess ? 1 : settings->conf.num_cores,
        .xdp_mode = has_xdp ? settings->xdp_mode : PILLION_XDP_AUTO,
        .flags = settings->multiprocess ? PILLION_SHARE_PORTS : 0,
        .worker_memory = memory > LEAST_WORKER_MEMORY ? memory : LEAST_WORKER_MEMORY,
        .log = pass_on,
        .io = settings->io,
        .first_queue = has_own_queue ? core : 0,
        .queue_count = has_own_queue,
    };
    struct pillion *stack;
    if (pillion_open(&options, &stack) < 0)
        return false;
    if (!tables_apply(&library.tables, stack, options.device)) {
        pillion_stop(stack, 0);
        return false;
    }
    for (unsigned i = 1; i < settings->port_count; i++)
        notice("only %s is accelerated: Linux's own TCP carries the connections on %s",
               options.device, settings->ports[i]);
    library.stack = stack;
    library.own_core = core;
    signals_set_stack(stack);
    reporter_start();
    return true;
}

struct pillion_worker *library_worker_for(int core)
{
    if (!library.settings.multiprocess)
        return pillion_worker(library.stack, core);
    if (!library.stack && !open_stack(core))
        return NULL;
    if (core == library.own_core)
        return pillion_worker(library.stack, 0);
    notice("with multiprocess, this process runs core %d alone: start another for core %d",
           library.own_core, core);
    return NULL;
}

static bool start(const char *path)
{
    if (library.initialised || !path) {
        notice("%s", path ? "mtcp_init was called twice: call mtcp_destroy in between"
                          : "mtcp_init was given no file: name the configuration");
        return false;
    }
    const struct settings before = library.settings;
    library.initialised = settings_read(&library.settings, path) &&
                          tables_read(&library.tables, &library.settings) &&
                          (library.settings.multiprocess || open_stack(0));
    if (library.initialised)
        signals_install(library.settings.multiprocess);
    else
        library.settings = before;
    return library.initialised;
}

PUBLIC int mtcp_init(const char *config_file)
{
    int saved_errno = errno;
    pthread_mutex_lock(&library.lock);
    bool started = start(config_file);
    pthread_mutex_unlock(&library.lock);
    errno = started ? saved_errno : EINVAL;
    return started ? 0 : -1;
}

static bool has_contexts(void)
{
    for (int core = 0; core < MAX_CORES; core++)
        if (library.contexts[core])
            return true;
    return false;
}

static unsigned choose_linger_ms(void)
{
    if (atomic_load(&exit_is_forced))
        return 0;
    return atomic_load(&interrupt_count) > 0 ? INTERRUPTED_LINGER_MS : LINGER_MS;
}

PUBLIC void mtcp_destroy(void)
{
    int saved_errno = errno;
    pthread_mutex_lock(&library.lock);
    /* As in mTCP, this waits for the threads that still run a context. */
    while (has_contexts() && !atomic_load(&exit_is_forced)) {
        pthread_mutex_unlock(&library.lock);
        usleep(10000);
        pthread_mutex_lock(&library.lock);
    }
    /* After a forced exit such threads may still be in a call, so the stack must stay. */
    bool may_stop = library.initialised && !has_contexts();
    struct pillion *stack = library.stack;
    if (may_stop)
        library.initialised = false;
    pthread_mutex_unlock(&library.lock);

    if (may_stop) {
        reporter_stop();
        signals_set_stack(NULL);
        unsigned linger_ms = choose_linger_ms();
        /* Nothing cuts the wait short, so our handler would swallow a SIGINT for that long. */
        if (linger_ms == LINGER_MS)
            signals_restore();
        pillion_stop(stack, linger_ms);
        signals_restore();
        library.stack = NULL;
        library.settings = (struct settings)DEFAULT_SETTINGS;
    }
    errno = saved_errno;
}

PUBLIC int mtcp_getconf(struct mtcp_conf *conf)
{
    if (!conf)
        return fail(EINVAL);
    pthread_mutex_lock(&library.lock);
    *conf = library.settings.conf;
    pthread_mutex_unlock(&library.lock);
    return 0;
}

static void take_if_positive(int *setting, int value)
{
    if (value > 0)
        *setting = value;
}

PUBLIC int mtcp_setconf(const struct mtcp_conf *conf)
{
    struct mtcp_conf *own = &library.settings.conf;
    if (!conf)
        return fail(EINVAL);
    pthread_mutex_lock(&library.lock);
    if (!library.initialised)
        take_if_positive(&own->num_cores, conf->num_cores);
    take_if_positive(&own->max_concurrency, conf->max_concurrency);
    take_if_positive(&own->max_num_buffers, conf->max_num_buffers);
    take_if_positive(&own->rcvbuf_size, conf->rcvbuf_size);
    take_if_positive(&own->sndbuf_size, conf->sndbuf_size);
    take_if_positive(&own->tcp_timewait, conf->tcp_timewait);
    take_if_positive(&own->tcp_timeout, conf->tcp_timeout);
    pthread_mutex_unlock(&library.lock);
    return 0;
}

/* -1 if there is none. */
static int cpu_of_core(int core)
{
    const cpu_set_t *mask = &library.settings.core_mask;
    if (CPU_COUNT(mask) == 0)
        return core < CPU_SETSIZE ? core : -1;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, mask) && core-- == 0)
            return cpu;
    return -1;
}

PUBLIC int mtcp_core_affinitize(int cpu)
{
    int chosen = cpu_of_core(cpu);
    if (chosen < 0)
        return fail(EINVAL);
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(chosen, &one);
    return sched_setaffinity(0, sizeof(one), &one);
}

/* mTCP's programs declare it themselves. Weak, since some define it too. */
int GetNumCPUs(void);
PUBLIC __attribute__((weak)) int GetNumCPUs(void)
{
    return (int)sysconf(_SC_NPROCESSORS_ONLN);
}
