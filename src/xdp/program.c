/* SPDX-License-Identifier: MIT */
#include "xdp/program.h"

#include "pipeline.skel.h"
#include "xdp/explain.h"
#include "xdp/occupant.h"
#include "xdp/quiet.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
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

static void unload(struct pillion_bpf *skeleton)
{
    quiet_begin();
    pillion_bpf__destroy(skeleton);
    quiet_end();
}

static int configure_and_load(struct pillion_bpf *skeleton, const struct pipeline_config *config,
                              enum buffers buffers, char *log)
{
    struct bpf_program *entry = skeleton->progs.pillion;

    skeleton->rodata->drop_udp = config->drop_udp;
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

static int require_vacancy(const struct pipeline_config *config,
                           char message[PIPELINE_MESSAGE_SIZE])
{
    struct occupant occupant;

    /* If the question itself fails, attaching will tell. */
    if (occupant_await_vacancy(config->ifindex, &occupant) != -EBUSY)
        return 0;
    explain_occupant(config->device, &occupant, message);
    return -EBUSY;
}

static int attach_best(struct program *program, const struct pipeline_config *config,
                       char message[PIPELINE_MESSAGE_SIZE])
{
    const enum pipeline_mode first = config->mode == PIPELINE_AUTO ? PIPELINE_NATIVE : config->mode;
    int error = attach(program, config->ifindex, first);
    if (!error)
        return 0;

    /* Another process may have come in since the interface was seen to be free. */
    if ((error == -EBUSY || error == -EEXIST) && require_vacancy(config, message) != 0)
        return -EBUSY;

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

int program_start(struct program *program, const struct pipeline_config *config,
                  char message[PIPELINE_MESSAGE_SIZE])
{
    *program = (struct program){.link = -1};

    int error = load(config, MULTI_BUFFER, &program->skeleton, message);
    /* A kernel that does not know the flag refuses it with EINVAL. */
    if (error == -EINVAL)
        error = load(config, SINGLE_BUFFER, &program->skeleton, message);
    if (error)
        return error;

    message[0] = '\0';
    error = require_vacancy(config, message);
    if (!error)
        error = attach_best(program, config, message);
    if (error)
        program_stop(program);
    return error;
}

void program_stop(struct program *program)
{
    if (program->link >= 0) {
        /* Closing would not do while a forked child holds the descriptor too. */
        bpf_link_detach(program->link);
        close(program->link);
    }
    unload(program->skeleton);
    *program = (struct program){.link = -1};
}
