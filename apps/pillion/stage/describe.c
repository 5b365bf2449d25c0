/* SPDX-License-Identifier: MIT */
#include "pillion/stage/stage.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "pillion/text.h"

static json_t *describe_map(const struct parts *parts, const char *name)
{
    struct bpf_map_info info;
    uint32_t size = sizeof(info);

    memset(&info, 0, sizeof(info));
    if (bpf_obj_get_info_by_fd(user_stage_map(parts, name), &info, &size) != 0)
        return json_pack("{so}", "name", text_string(name));
    return json_pack("{so sI ss? sI sI sI}", "name", text_string(name), "id", (json_int_t)info.id,
                     "type", libbpf_bpf_map_type_str(info.type), "key_size",
                     (json_int_t)info.key_size, "value_size", (json_int_t)info.value_size,
                     "max_entries", (json_int_t)info.max_entries);
}

json_t *stage_describe(const struct parts *parts)
{
    struct stage_about about;
    if (user_stage_about(parts, &about) != 0)
        return json_null();

    json_t *maps = json_array();
    for (unsigned i = 0; i < about.map_count; i++)
        json_array_append_new(maps, describe_map(parts, about.maps[i]));
    const int acts = about.owner ? user_stage_owner_runs(parts) : 1;
    return json_pack("{so sI sI so so so}", "name", text_string(about.name), "size",
                     (json_int_t)about.size, "header_version", (json_int_t)about.version,
                     "owner_pid", about.owner ? json_integer(about.owner_pid) : json_null(),
                     "active", acts < 0 ? json_null() : json_boolean(acts), "maps", maps);
}
