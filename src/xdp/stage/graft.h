/* SPDX-License-Identifier: MIT */
/* The user's stage's part in one load of the program, in the order of these calls. */
#pragma once

#include "xdp/load.h"
#include "xdp/user_stage.h"

struct bpf_object;

struct graft {
    const struct stage_source *source; /* NULL if the running stage is linked in again */
    const struct parts *running;
    struct stage_about about; /* its size is 0 without a stage, and then the calls do nothing */
    bool keeps_maps;
    bool keeps_variables;
    void *linked;
    size_t linked_size;
};

/* Links the stage with that object, and has the recipe make the maps that keep a new one. */
int graft_link(struct graft *graft, struct recipe *recipe, const struct parts *running,
               const void *pipeline, size_t size, char message[PIPELINE_MESSAGE_SIZE]);
/* Before loading: shares the maps that the stage keeps. */
int graft_keep_maps(const struct graft *graft, struct bpf_object *object);
/* After loading: stores a new stage in its maps. */
int graft_store(const struct graft *graft, const struct parts *loaded);
/* explain.c. After a failure, with the verifier's log and libbpf's warning, which may be empty. */
void graft_explain(const struct graft *graft, int error, const char *log, const char *warning,
                   char message[PIPELINE_MESSAGE_SIZE]);
void graft_close(struct graft *graft);
