/* SPDX-License-Identifier: MIT */
/* Loads the embedded XDP program and attaches it, in the best way that the interface takes. */
#pragma once

#include "xdp/pipeline.h"

struct pillion_bpf;

struct program {
    struct pillion_bpf *skeleton;
    int link;
    enum pipeline_mode mode;
};

/* Returns, and fills in `message`, as pipeline_open does. */
int program_start(struct program *program, const struct pipeline_config *config,
                  char message[PIPELINE_MESSAGE_SIZE]);
void program_stop(struct program *program);
