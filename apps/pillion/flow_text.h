/* SPDX-License-Identifier: MIT */
/* A listener or a connection on standard output, in the words of ss or as JSON. */
#ifndef PILLION_FLOW_TEXT_H
#define PILLION_FLOW_TEXT_H

#include "control/client.h"
#include "control/pages.h"

struct flow_owner {
    const struct control_program *program;
    unsigned worker;
};

/* A bit for each enum control_state that the word stands for, or 0. */
unsigned flow_states_named(const char *word, size_t length);

void flow_print_heading(void);
void flow_print_line(const struct control_flow *flow, const struct flow_owner *owner);
/* A second line, if it has figures. */
void flow_print_figures(const struct control_flow *flow);
void flow_print_json(const struct control_flow *flow, const struct flow_owner *owner);

#endif
