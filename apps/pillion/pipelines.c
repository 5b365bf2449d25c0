/* SPDX-License-Identifier: MIT */
#include "pillion/pipelines.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <net/if.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "control/client.h"
#include "pillion/target.h"
#include "pillion/text.h"
#include "xdp/explain.h"
#include "xdp/find.h"
#include "xdp/tallies.h"

/* A swap keeps the map. */
static json_int_t counters_id(const struct parts *parts)
{
    struct bpf_map_info info;
    uint32_t size = sizeof(info);

    memset(&info, 0, sizeof(info));
    bpf_obj_get_info_by_fd(parts->descriptors[PART_COUNTERS], &info, &size);
    return info.id;
}

static json_t *describe(const struct pipeline_config *config, const struct parts *parts,
                        pipelines_census_fn *census)
{
    struct tally tallies[LAYOUT_MAX_REASONS];
    if (tallies_read(parts, tallies) != 0)
        return NULL;
    const json_int_t taken_at = clock_now();
    json_t *frames = json_object();
    json_t *bytes = json_object();

    for (unsigned i = 0; i < pipeline_counter_count(); i++) {
        add_to_number(frames, pipeline_counter_name(i), (json_int_t)tallies[i].frames);
        add_to_number(bytes, pipeline_counter_name(i), (json_int_t)tallies[i].bytes);
    }
    return json_pack("{s:o, s:i, s:I, s:o, s:o, s:I, s:o*}", "interface",
                     text_string(config->device), "ifindex", config->ifindex, "taken_at", taken_at,
                     "frames", frames, "bytes", bytes, "identity", counters_id(parts), "guard",
                     census ? census(parts) : NULL);
}

/* It asks no program, since one that is suspended would be waited for twice. */
static bool add_pipeline(json_t *pipelines, const struct if_nameindex *interface,
                         pipelines_census_fn *census)
{
    const struct pipeline_config config = {.device = interface->if_name,
                                           .ifindex = (int)interface->if_index};
    struct pipeline_loan unused;
    struct occupant occupant;
    struct parts parts;
    int error = -ESTALE;

    parts_init(&parts);
    for (int races = 0; races < TARGET_MAX_RACES && error == -ESTALE; races++)
        error = occupant_find(config.ifindex, &occupant) == -EBUSY
                    ? find_parts(&config, &occupant, &parts, &unused)
                    : -ENOENT;
    if (!error)
        json_array_append_new(pipelines, describe(&config, &parts, census));
    if (error == -EPROTO) {
        char message[PIPELINE_MESSAGE_SIZE];
        explain_unknown(config.device, &parts, message);
        log_line("%s", message);
    }
    parts_close(&parts);
    return error != -EPROTO;
}

json_t *pipelines_read(int ifindex, pipelines_census_fn *census, bool *are_known)
{
    json_t *pipelines = json_array();
    struct if_nameindex *interfaces = if_nameindex();

    *are_known = true;
    for (const struct if_nameindex *each = interfaces; each && each->if_index; each++)
        if (ifindex == CONTROL_ANY_INTERFACE || (unsigned)ifindex == each->if_index)
            *are_known &= add_pipeline(pipelines, each, census);
    if (interfaces)
        if_freenameindex(interfaces);
    return pipelines;
}

json_t *pipelines_on(const json_t *pipelines, json_int_t ifindex)
{
    size_t index;
    json_t *pipeline;

    json_array_foreach (pipelines, index, pipeline)
        if (number_in(pipeline, "ifindex") == ifindex)
            return pipeline;
    return NULL;
}

void pipelines_hear(json_t *pipelines, const json_t *program, json_t *answer)
{
    static const char *const keys[] = {"interface", "ifindex", "taken_at", NULL};
    const char *name;
    json_t *tally;

    if (json_object_size(answer) == 0 || pipelines_on(pipelines, number_in(program, "ifindex")))
        return;
    json_t *frames = json_object();
    json_t *bytes = json_object();
    json_object_foreach (answer, name, tally) {
        add_to_number(frames, name, json_integer_value(json_array_get(tally, 0)));
        add_to_number(bytes, name, json_integer_value(json_array_get(tally, 1)));
    }
    json_t *pipeline = json_pack("{s:o, s:o, s:O}", "frames", frames, "bytes", bytes, "identity",
                                 json_object_get(program, "socket"));
    copy_members(pipeline, program, keys);
    json_array_append_new(pipelines, pipeline);
}

json_t *pipelines_labels(const char *counter)
{
    const char *verdict = strncmp(counter, "xdp_", 4) == 0 ? counter + 4 : counter;
    const size_t length = strcspn(verdict, "_");
    return json_pack("{s:s%, s:s}", "verdict", verdict, length, "reason",
                     verdict + length + (verdict[length] != '\0'));
}
