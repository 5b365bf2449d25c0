/* SPDX-License-Identifier: MIT */
#include "xdp/program.h"

#include "pipeline.skel.h"
#include "xdp/explain.h"
#include "xdp/occupant.h"
#include "xdp/quiet.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/if_link.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Written only if the verifier refuses, and then it must reach the last line. */
enum {
    VERIFIER_LOG_SIZE = 8 << 20
};

enum buffers {
    MULTI_BUFFER,
    SINGLE_BUFFER,
};

struct program {
    struct pillion_bpf *skeleton;
    int link;
    enum pipeline_mode mode;
};

static void unload(struct pillion_bpf *skeleton)
{
    quiet_begin();
    pillion_bpf__destroy(skeleton);
    quiet_end();
}

static void program_stop(struct program *program)
{
    if (program->link >= 0)
        close(program->link);
    unload(program->skeleton);
}

static int configure_and_load(struct pillion_bpf *skeleton, const struct pipeline_config *config,
                              enum buffers buffers, char *log)
{
    struct bpf_program *entry = skeleton->progs.pillion;

    skeleton->rodata->drop_udp = config->drop_udp;
    skeleton->rodata->multi_buffer = buffers != SINGLE_BUFFER;
    if (buffers == SINGLE_BUFFER)
        bpf_program__set_flags(entry, bpf_program__flags(entry) & ~BPF_F_XDP_HAS_FRAGS);
    bpf_program__set_log_buf(entry, log, VERIFIER_LOG_SIZE);
    return pillion_bpf__load(skeleton);
}

static int load(const struct pipeline_config *config, enum buffers buffers,
                struct pillion_bpf **loaded, char message[PIPELINE_MESSAGE_SIZE])
{
    char *log = malloc(VERIFIER_LOG_SIZE);
    if (!log) {
        explain_load_failure(-ENOMEM, "", message);
        return -ENOMEM;
    }
    log[0] = '\0';

    quiet_begin();
    struct pillion_bpf *skeleton = pillion_bpf__open();
    const int error = skeleton ? configure_and_load(skeleton, config, buffers, log) : -ENOMEM;
    quiet_end();

    if (error) {
        explain_load_failure(error, log, message);
        unload(skeleton);
    } else {
        *loaded = skeleton;
    }
    free(log);
    return error;
}

static uint32_t mode_flag(enum pipeline_mode mode)
{
    return mode == PIPELINE_NATIVE ? XDP_FLAGS_DRV_MODE : XDP_FLAGS_SKB_MODE;
}

static int attach(struct program *program, int ifindex, enum pipeline_mode mode)
{
    LIBBPF_OPTS(bpf_link_create_opts, options, .flags = mode_flag(mode));
    const int entry = bpf_program__fd(program->skeleton->progs.pillion);
    const int link = bpf_link_create(entry, ifindex, BPF_XDP, &options);

    if (link < 0)
        return link;
    program->link = link;
    program->mode = mode;
    return 0;
}

/*
 * A refused link comes with an error number alone. The same request by netlink is refused with the
 * driver's own words. It can replace nothing, and should it succeed after all, it is undone.
 */
static struct refusal ask_why(const struct program *program, int ifindex, enum pipeline_mode mode,
                              int error)
{
    const int entry = bpf_program__fd(program->skeleton->progs.pillion);

    quiet_begin();
    const int again =
        bpf_xdp_attach(ifindex, entry, mode_flag(mode) | XDP_FLAGS_UPDATE_IF_NOEXIST, NULL);
    if (again == 0) {
        LIBBPF_OPTS(bpf_xdp_attach_opts, only_ours, .old_prog_fd = entry);
        bpf_xdp_detach(ifindex, mode_flag(mode), &only_ours);
    }
    /* A link reports an interface that has gone as EINVAL. */
    return (struct refusal){
        .mode = mode, .error = again == -ENODEV ? again : error, .remark = quiet_end()};
}

/* Some drivers take a program only if it does not ask for multi-buffer frames. */
static bool attach_single_buffer(struct program *program, const struct pipeline_config *config)
{
    struct program plain = {.link = -1};
    char unused[PIPELINE_MESSAGE_SIZE];

    if (load(config, SINGLE_BUFFER, &plain.skeleton, unused) != 0)
        return false;
    if (attach(&plain, config->ifindex, PIPELINE_NATIVE) != 0) {
        program_stop(&plain);
        return false;
    }
    program_stop(program);
    *program = plain;
    return true;
}

static int attach_best(struct program *program, const struct pipeline_config *config,
                       char message[PIPELINE_MESSAGE_SIZE])
{
    const enum pipeline_mode first = config->mode == PIPELINE_AUTO ? PIPELINE_NATIVE : config->mode;
    int error = attach(program, config->ifindex, first);
    if (!error)
        return 0;

    /* Another process may have come in since the interface was seen to be free. */
    struct occupant occupant;
    if ((error == -EBUSY || error == -EEXIST) &&
        occupant_find(config->ifindex, &occupant) == -EBUSY) {
        explain_occupant(config->device, &occupant, message);
        return -EAGAIN;
    }

    if (first == PIPELINE_NATIVE && (error == -EINVAL || error == -EOPNOTSUPP) &&
        attach_single_buffer(program, config)) {
        snprintf(message, PIPELINE_MESSAGE_SIZE,
                 "the driver of %s refused multi-buffer XDP, so each frame must fit one buffer; "
                 "for a larger MTU, use generic mode",
                 config->device);
        return 0;
    }

    struct refusal refusal = ask_why(program, config->ifindex, first, error);
    if (config->mode == PIPELINE_AUTO) {
        error = attach(program, config->ifindex, PIPELINE_GENERIC);
        if (!error) {
            explain_fallback(config, &refusal, message);
            return 0;
        }
        refusal = ask_why(program, config->ifindex, PIPELINE_GENERIC, error);
    }
    explain_refusal(config, &refusal, message);
    return refusal.error;
}

/* Whoever brings the pipeline holds no more of it than those who join it later. */
static int take_parts(const struct program *program, struct parts *parts)
{
    const struct pillion_bpf *skeleton = program->skeleton;
    const int originals[PART_COUNT] = {
        [PART_LINK] = program->link,
        [PART_PROGRAM] = bpf_program__fd(skeleton->progs.pillion),
        [PART_CONSTANTS] = bpf_map__fd(skeleton->maps.rodata),
        [PART_STEERING] = bpf_map__fd(skeleton->maps.steering),
        [PART_ENDPOINTS] = bpf_map__fd(skeleton->maps.endpoints),
        [PART_SOCKETS] = bpf_map__fd(skeleton->maps.sockets),
        [PART_RELAYS] = bpf_map__fd(skeleton->maps.relays),
        [PART_COUNTERS] = bpf_map__fd(skeleton->maps.counters),
    };
    struct bpf_prog_info info;
    uint32_t size = sizeof(info);

    memset(&info, 0, sizeof(info));
    int error = bpf_obj_get_info_by_fd(originals[PART_PROGRAM], &info, &size);
    for (int part = 0; part < PART_COUNT && !error; part++) {
        parts->descriptors[part] = fcntl(originals[part], F_DUPFD_CLOEXEC, 0);
        error = parts->descriptors[part] < 0 ? -errno : 0;
    }
    parts->program_id = info.id;
    parts->mode = program->mode;
    parts->drops_udp = skeleton->rodata->drop_udp;
    parts->multi_buffer = skeleton->rodata->multi_buffer;
    return error;
}

static int load_best(const struct pipeline_config *config, struct pillion_bpf **loaded,
                     char message[PIPELINE_MESSAGE_SIZE])
{
    const int error = load(config, MULTI_BUFFER, loaded, message);
    /* A kernel that does not know the flag refuses it with EINVAL. */
    return error == -EINVAL ? load(config, SINGLE_BUFFER, loaded, message) : error;
}

int program_try_load(char message[PIPELINE_MESSAGE_SIZE])
{
    struct pillion_bpf *skeleton = NULL;
    const int error = load_best(&(struct pipeline_config){0}, &skeleton, message);
    unload(skeleton);
    return error;
}

int program_start(struct parts *parts, const struct pipeline_config *config,
                  char message[PIPELINE_MESSAGE_SIZE])
{
    struct program program = {.link = -1};

    int error = load_best(config, &program.skeleton, message);
    if (error)
        return error;

    message[0] = '\0';
    error = attach_best(&program, config, message);
    if (!error) {
        error = take_parts(&program, parts);
        if (error)
            explain_load_failure(error, "", message);
    }
    program_stop(&program);
    return error;
}
