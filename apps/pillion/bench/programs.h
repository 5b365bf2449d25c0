/* SPDX-License-Identifier: MIT */
/* The benchmark's XDP programs on an interface. A call that fails logs why. */
#ifndef PILLION_BENCH_PROGRAMS_H
#define PILLION_BENCH_PROGRAMS_H

#include "pillion/bench/sample.h"
#include "pillion/doctor/facts.h"

enum action {
    ACTION_DROP,
    ACTION_PASS,
    ACTION_TX,
    ACTION_REDIRECT,
    ACTION_CPU,
    ACTIONS
};

extern const char *const action_names[ACTIONS];

struct programs {
    const struct facts *entry;
    const struct facts *exit; /* of ACTION_REDIRECT; it may be `entry` */
    unsigned actions;         /* a bit for each that is to be measured */
    unsigned far_cpu;         /* of ACTION_CPU */
    enum pipeline_mode mode;  /* as wanted, and then as attached */

    struct bench_bpf *skeleton;
    int link;
    int exit_link;
};

/* Leaves the interface passing and counting. Detach also after a failure. */
bool programs_attach(struct programs *programs);
void programs_detach(struct programs *programs);

/* Between two frames, and with no reset of the link. */
bool programs_switch(const struct programs *programs, enum action action, bool touches);

/* Its rows are the receive queues. */
struct meter programs_meter(const struct programs *programs);
uint64_t programs_arrived_at_cpu(const struct programs *programs);

#endif
