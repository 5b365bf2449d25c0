/* SPDX-License-Identifier: MIT */
/* libbpf's linker follows each number in BTF without a test, so they are tested here. */
#include "xdp/stage/object.h"

#include <bpf/btf.h>
#include <string.h>

enum {
    LONGEST_CHAIN = 64, /* of pointers, arrays, qualifiers and typedefs; a longer one is a loop */
    EXTENSION_MAGIC_SIZE = 4,
};

static bool is_type(const struct btf *btf, uint32_t id)
{
    return id < btf__type_cnt(btf);
}

static bool is_string(const struct btf *btf, uint32_t offset)
{
    return btf__str_by_offset(btf, offset);
}

/* The one type that this one is made from, or 0. */
static uint32_t base_of(const struct btf_type *type)
{
    if (btf_is_array(type))
        return btf_array(type)->type;
    return btf_is_ptr(type) || btf_is_mod(type) || btf_is_typedef(type) || btf_is_func(type) ||
                   btf_is_func_proto(type) || btf_is_var(type) || btf_is_decl_tag(type)
               ? type->type
               : 0;
}

static bool has_sound_chain(const struct btf *btf, uint32_t id)
{
    for (int steps = 0; id && is_type(btf, id) && steps < LONGEST_CHAIN; steps++)
        id = base_of(btf__type_by_id(btf, id));
    return id == 0;
}

static bool is_sound_member(const struct btf *btf, const struct btf_type *type, unsigned i)
{
    if (btf_is_composite(type))
        return is_string(btf, btf_members(type)[i].name_off) &&
               is_type(btf, btf_members(type)[i].type);
    if (btf_is_func_proto(type))
        return is_string(btf, btf_params(type)[i].name_off) &&
               is_type(btf, btf_params(type)[i].type);
    if (btf_is_enum(type))
        return is_string(btf, btf_enum(type)[i].name_off);
    if (btf_is_enum64(type))
        return is_string(btf, btf_enum64(type)[i].name_off);
    if (!btf_is_datasec(type))
        return true;
    const struct btf_type *member = btf__type_by_id(btf, btf_var_secinfos(type)[i].type);
    return member && (btf_is_var(member) || btf_is_func(member));
}

static bool is_sound_type(const struct btf *btf, uint32_t id)
{
    const struct btf_type *type = btf__type_by_id(btf, id);
    bool is_sound = is_string(btf, type->name_off) && has_sound_chain(btf, id) &&
                    (!btf_is_array(type) || is_type(btf, btf_array(type)->index_type));

    for (unsigned i = 0; i < btf_vlen(type) && is_sound; i++)
        is_sound = is_sound_member(btf, type, i);
    return is_sound;
}

/* What is left of .BTF.ext, or of one of its tables. */
struct words {
    const char *bytes;
    uint64_t size;
};

static bool skip(struct words *words, uint64_t size)
{
    if (size > words->size)
        return false;
    words->bytes += size;
    words->size -= size;
    return true;
}

static bool take(struct words *words, uint32_t *word)
{
    if (words->size < sizeof(*word))
        return false;
    memcpy(word, words->bytes, sizeof(*word));
    return skip(words, sizeof(*word));
}

/* Each letter of `fields` is a word of the record: a string, a type, or something else. */
static bool is_sound_record(const struct btf *btf, struct words record, const char *fields)
{
    for (uint32_t word; *fields; fields++)
        if (!take(&record, &word) || (*fields == 's' && !is_string(btf, word)) ||
            (*fields == 't' && !is_type(btf, word)))
            return false;
    return true;
}

static bool is_sound_table(const struct btf *btf, struct words table, const char *fields)
{
    uint32_t record_size = 0;

    if (table.size && !take(&table, &record_size))
        return false;
    for (uint32_t section, count; table.size;) {
        if (!take(&table, &section) || !is_string(btf, section) || !take(&table, &count))
            return false;
        for (; count > 0; count--)
            if (!is_sound_record(btf, (struct words){table.bytes, table.size}, fields) ||
                record_size < strlen(fields) * sizeof(uint32_t) || !skip(&table, record_size))
                return false;
    }
    return true;
}

/* The kernel's Documentation/bpf/btf.rst, "4.2 .BTF.ext section" */
static bool is_sound_extension(const struct btf *btf, struct words whole)
{
    /* Functions, lines, and CO-RE relocations, which an old header leaves out. */
    static const char *const tables[] = {"-t", "-ss-", "-ts-"};
    struct words header = whole;
    uint32_t header_size;

    if (!skip(&header, EXTENSION_MAGIC_SIZE) || !take(&header, &header_size) ||
        !skip(&whole, header_size))
        return false;
    for (size_t i = 0; i < sizeof(tables) / sizeof(*tables) && header.bytes < whole.bytes; i++) {
        struct words table = whole;
        uint32_t offset;
        uint32_t size;
        if (!take(&header, &offset) || !take(&header, &size) || !skip(&table, offset) ||
            size > table.size || !is_sound_table(btf, (struct words){table.bytes, size}, tables[i]))
            return false;
    }
    return true;
}

bool stage_has_sound_types(const struct btf *btf, const void *extension, size_t size)
{
    for (uint32_t id = 1; id < btf__type_cnt(btf); id++)
        if (!is_sound_type(btf, id))
            return false;
    return is_sound_extension(btf, (struct words){extension, size});
}
