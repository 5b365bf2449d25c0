/* SPDX-License-Identifier: MIT */
#include "pillion/bench/programs.h"

#include <bpf/bpf.h>
#include <linux/if_link.h>
#include <stdio.h>
#include <unistd.h>

#include "bench.skel.h"
#include "common/log.h"
#include "guard/onward/spread.h"
#include "xdp/explain.h"

const char *const action_names[ACTIONS] = {"drop", "pass", "tx", "redirect", "cpu"};

static const uint32_t only = 0;

static int program_for(const struct programs *programs, enum action action, bool touches)
{
    char name[BPF_OBJ_NAME_LEN];
    snprintf(name, sizeof(name), "%s_%s", touches ? "touch" : "bench", action_names[action]);
    return bpf_program__fd(bpf_object__find_program_by_name(programs->skeleton->obj, name));
}

static int load(struct programs *programs, bool multi_buffer)
{
    const unsigned queues = programs->entry->channels.receive;
    struct bpf_program *program;

    bench_bpf__destroy(programs->skeleton);
    struct bench_bpf *skeleton = programs->skeleton = bench_bpf__open();
    if (!skeleton)
        return -errno;
    skeleton->rodata->last_queue = queues - 1;
    skeleton->rodata->far_cpu = programs->far_cpu;
    bpf_map__set_max_entries(skeleton->maps.received, queues);
    bpf_map__set_max_entries(skeleton->maps.cpus, programs->far_cpu + 1);
    bpf_object__for_each_program(program, skeleton->obj)
        bpf_program__set_flags(program, multi_buffer ? BPF_F_XDP_HAS_FRAGS : 0);
    return bench_bpf__load(skeleton);
}

/* A link replaces no other program, and goes with the process. */
static int make_link(int program, const struct facts *facts, enum pipeline_mode mode)
{
    LIBBPF_OPTS(bpf_link_create_opts, options,
                .flags = mode == PIPELINE_NATIVE ? XDP_FLAGS_DRV_MODE : XDP_FLAGS_SKB_MODE);
    return bpf_link_create(program, facts->device.index, BPF_XDP, &options);
}

/* False if the programs cannot be loaded. A refusal by the interface is left in `link`. */
static bool try_attaching(struct programs *programs, enum pipeline_mode mode, bool multi_buffer)
{
    char message[PIPELINE_MESSAGE_SIZE];
    const int error = load(programs, multi_buffer);

    if (error) {
        explain_load_failure(error, "", message);
        log_line("%s", message);
        return false;
    }
    programs->link = make_link(program_for(programs, ACTION_PASS, false), programs->entry, mode);
    return true;
}

static bool attach_best(struct programs *programs)
{
    const struct pipeline_config config = {.device = programs->entry->device.name,
                                           .ifindex = programs->entry->device.index,
                                           .mode = programs->mode};
    const enum pipeline_mode first = config.mode == PIPELINE_AUTO ? PIPELINE_NATIVE : config.mode;
    char message[PIPELINE_MESSAGE_SIZE];

    programs->mode = first;
    if (!try_attaching(programs, first, true))
        return false;
    /* Some drivers take a program only if it does not ask for multi-buffer frames. */
    if (programs->link < 0 && first == PIPELINE_NATIVE && !try_attaching(programs, first, false))
        return false;
    if (programs->link < 0 && config.mode == PIPELINE_AUTO) {
        explain_fallback(&config, &(struct refusal){.mode = first, .error = programs->link},
                         message);
        programs->mode = PIPELINE_GENERIC;
        if (!try_attaching(programs, programs->mode, true))
            return false;
        if (programs->link >= 0)
            log_line("warning: %s", message);
    }
    if (programs->link >= 0)
        return true;
    explain_refusal(&config, &(struct refusal){.mode = programs->mode, .error = programs->link},
                    message);
    log_line("%s", message);
    return false;
}

/* If the exit takes no program, the count of what has left tells whether it needed one. */
static int prepare_exit(struct programs *programs)
{
    const struct bench_bpf *skeleton = programs->skeleton;
    const struct facts *exit = programs->exit;

    if (exit != programs->entry && programs->mode == PIPELINE_NATIVE && !exit->occupant.id)
        programs->exit_link =
            make_link(bpf_program__fd(skeleton->progs.bench_exit), exit, PIPELINE_NATIVE);
    return bpf_map_update_elem(bpf_map__fd(skeleton->maps.exits), &only, &exit->device.index,
                               BPF_ANY);
}

static int prepare_cpu(const struct programs *programs)
{
    const struct bench_bpf *skeleton = programs->skeleton;
    const struct bpf_cpumap_val queue = {
        .qsize = SPREAD_DEFAULT_QUEUE,
        .bpf_prog.fd = bpf_program__fd(skeleton->progs.bench_arrival),
    };
    return bpf_map_update_elem(bpf_map__fd(skeleton->maps.cpus), &programs->far_cpu, &queue,
                               BPF_ANY);
}

static bool check_prepared(enum action action, int error)
{
    if (error)
        log_line("cannot prepare '%s': %s; leave it out of --actions", action_names[action],
                 strerror(-error));
    return !error;
}

bool programs_attach(struct programs *programs)
{
    programs->link = programs->exit_link = -1;
    libbpf_set_print(NULL);
    return attach_best(programs) &&
           (!(programs->actions & 1 << ACTION_REDIRECT) ||
            check_prepared(ACTION_REDIRECT, prepare_exit(programs))) &&
           (!(programs->actions & 1 << ACTION_CPU) ||
            check_prepared(ACTION_CPU, prepare_cpu(programs)));
}

void programs_detach(struct programs *programs)
{
    if (programs->link >= 0)
        close(programs->link);
    if (programs->exit_link >= 0)
        close(programs->exit_link);
    bench_bpf__destroy(programs->skeleton);
    programs->skeleton = NULL;
}

bool programs_switch(const struct programs *programs, enum action action, bool touches)
{
    const int error = bpf_link_update(programs->link, program_for(programs, action, touches), NULL);
    if (error)
        log_line("cannot change the program on %s: %s; see that the interface is still there, and "
                 "that nothing detaches its XDP program",
                 programs->entry->device.name, strerror(-error));
    return !error;
}

struct meter programs_meter(const struct programs *programs)
{
    return (struct meter){bpf_map__fd(programs->skeleton->maps.received),
                          programs->entry->channels.receive};
}

uint64_t programs_arrived_at_cpu(const struct programs *programs)
{
    uint64_t frames = 0;
    bpf_map_lookup_elem(bpf_map__fd(programs->skeleton->maps.arrived), &only, &frames);
    return frames;
}
