/* SPDX-License-Identifier: MIT */
#include "guard/rules/rules.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>

#include "guard/rules/entry.h"

/* What one call works with. */
struct bench {
    const struct parts *parts;
    struct rule_bank in_force;
    struct rule_bank next;
    bool is_slot_taken[RULE_SLOTS];
    size_t cpus;
    struct rule_counts by_cpu[];
};

void rules_plan(struct recipe *recipe)
{
    recipe_add_fresh(recipe, "rule_sources", RULE_SOURCE_SETS);
    recipe_add_fresh(recipe, "rule_datagrams", RULE_DATAGRAMS);
}

static int read_bank(const struct parts *parts, uint32_t number, struct rule_bank *bank)
{
    return bpf_map_lookup_elem(parts_map(parts, "rule_banks"), &number, bank);
}

/* Whoever may write the maps may have written anything. */
static bool is_sound(const struct rule_bank *bank)
{
    if (bank->count > RULES_MAX)
        return false;
    for (unsigned i = 0; i < bank->count; i++)
        if (bank->entries[i].action >= RULE_ACTIONS || bank->entries[i].slot >= RULE_SLOTS)
            return false;
    return true;
}

/* Free `*made` also after a failure. */
static int make_bench(const struct rule_set *rules, struct bench **made)
{
    const int cpus = libbpf_num_possible_cpus();

    *made = NULL;
    if (cpus < 0)
        return -ENODEV;
    struct bench *bench = calloc(1, sizeof(*bench) + (size_t)cpus * sizeof(*bench->by_cpu));
    if (!bench)
        return -ENOMEM;
    *made = bench;
    bench->parts = rules->parts;
    bench->cpus = (size_t)cpus;
    const int error = read_bank(rules->parts, edition_bank(&rules->edition), &bench->in_force);
    return error || is_sound(&bench->in_force) ? error : -EUCLEAN;
}

static int read_counts(struct bench *bench, uint32_t slot, struct rule_counts *sum)
{
    const int error =
        bpf_map_lookup_elem(parts_map(bench->parts, "rule_counts"), &slot, bench->by_cpu);

    for (size_t cpu = 0; cpu < bench->cpus && !error; cpu++) {
        sum->packets += bench->by_cpu[cpu].packets;
        sum->bytes += bench->by_cpu[cpu].bytes;
        sum->dropped += bench->by_cpu[cpu].dropped;
        sum->would_drop += bench->by_cpu[cpu].would_drop;
    }
    return error;
}

static int lock_and_copy(const struct parts *parts, struct rule_set *rules)
{
    struct bench *bench = NULL;

    rules->count = 0;
    rules->parts = parts;
    int error = edition_open(&rules->edition, parts, "rule");
    if (!error)
        error = edition_lock(&rules->edition);
    if (!error)
        error = make_bench(rules, &bench);
    while (!error && rules->count < bench->in_force.count) {
        const struct rule_entry *entry = &bench->in_force.entries[rules->count];
        struct rule *rule = &rules->items[rules->count++];
        *rule = rule_from_entry(entry);
        error = read_counts(bench, entry->slot, &rule->counts);
    }
    free(bench);
    return error;
}

int rules_copy(const struct parts *parts, struct rule_set *rules)
{
    const int error = lock_and_copy(parts, rules);
    rules_close(rules);
    return parts->stages & STAGE_RULES ? error : 0;
}

int rules_edit(const struct parts *parts, struct rule_set *rules)
{
    const int error = lock_and_copy(parts, rules);
    return !error && edition_trial_left_ns(&rules->edition) ? -EBUSY : error;
}

void rules_close(struct rule_set *rules)
{
    edition_close(&rules->edition);
}

static int fill_randomly(void *bytes, size_t size)
{
    return getrandom(bytes, size, 0) == (ssize_t)size ? 0 : -errno;
}

/* Of a map whose entries are a power of two. */
static int read_index_mask(const struct parts *parts, const char *name, uint32_t *mask)
{
    struct bpf_map_info info = {0};
    uint32_t size = sizeof(info);
    const int error = bpf_obj_get_info_by_fd(parts_map(parts, name), &info, &size);

    *mask = info.max_entries - 1;
    return error;
}

/* The spare bank may know of later ids, from a change that was rolled back. */
static int start_bank(struct bench *bench, uint32_t spare)
{
    struct rule_bank *next = &bench->next;
    int error = read_bank(bench->parts, spare, next);
    const uint32_t spare_id = next->last_id;

    memset(next, 0, sizeof(*next));
    next->last_id = spare_id > bench->in_force.last_id ? spare_id : bench->in_force.last_id;
    memcpy(next->key, bench->in_force.key, sizeof(next->key));
    if (!error && !next->key[0])
        error = fill_randomly(next->key, sizeof(next->key));
    if (!error)
        error = read_index_mask(bench->parts, "rule_sources", &next->source_set_mask);
    return error ? error : read_index_mask(bench->parts, "rule_datagrams", &next->datagram_mask);
}

static int give_ids(struct rule_set *rules, uint32_t *last_id)
{
    for (unsigned i = 0; i < rules->count; i++) {
        const uint32_t id = rules->items[i].id;
        for (unsigned earlier = 0; earlier < i; earlier++)
            if (id && rules->items[earlier].id == id)
                return -EEXIST;
        if (id > *last_id)
            *last_id = id;
    }
    for (unsigned i = 0; i < rules->count; i++) {
        if (!rules->items[i].id && *last_id == UINT32_MAX)
            return -EOVERFLOW;
        if (!rules->items[i].id)
            rules->items[i].id = ++*last_id;
    }
    return 0;
}

static bool inherit_slot(const struct rule_bank *in_force, struct rule_entry *entry)
{
    for (unsigned i = 0; i < in_force->count; i++) {
        struct rule_entry old = in_force->entries[i];
        if (old.id != entry->id)
            continue;
        entry->slot = old.slot;
        entry->salt = old.salt;
        old.is_dry_run = entry->is_dry_run;
        return memcmp(&old, entry, sizeof(old)) == 0;
    }
    return false;
}

/* No slot of the bank in force is taken, not even a deleted rule's: a rollback needs it. */
static int take_slot(struct bench *bench, struct rule_entry *entry,
                     const struct rule_counts *counts)
{
    const struct rule_bucket full = {0};
    uint32_t slot = 0;

    while (bench->is_slot_taken[slot])
        slot++;
    bench->is_slot_taken[slot] = true;
    entry->slot = (uint16_t)slot;
    bench->by_cpu[0] = *counts;

    int error = fill_randomly(&entry->salt, sizeof(entry->salt));
    if (!error)
        error = bpf_map_update_elem(parts_map(bench->parts, "rule_buckets"), &slot, &full, 0);
    if (!error)
        error =
            bpf_map_update_elem(parts_map(bench->parts, "rule_counts"), &slot, bench->by_cpu, 0);
    return error;
}

static int write_bank(struct bench *bench, struct rule_set *rules, uint32_t spare)
{
    struct rule_bank *next = &bench->next;
    int error = start_bank(bench, spare);

    if (!error)
        error = give_ids(rules, &next->last_id);
    for (unsigned i = 0; i < bench->in_force.count; i++)
        bench->is_slot_taken[bench->in_force.entries[i].slot] = true;
    while (!error && next->count < rules->count) {
        const struct rule *rule = &rules->items[next->count];
        struct rule_entry *entry = &next->entries[next->count++];
        *entry = entry_from_rule(rule);
        if (!inherit_slot(&bench->in_force, entry))
            error = take_slot(bench, entry, &rule->counts);
        next->can_drop |= rule->action != RULE_PASS && !rule->is_dry_run;
    }
    return error ? error
                 : bpf_map_update_elem(parts_map(bench->parts, "rule_banks"), &spare, next, 0);
}

int rules_commit(struct rule_set *rules, uint64_t trial_ns)
{
    struct bench *bench;

    if (rules->count > RULES_MAX)
        return -ENOSPC;
    const int spare = edition_begin(&rules->edition);
    if (spare < 0)
        return spare;
    int error = make_bench(rules, &bench);
    if (error == -EUCLEAN) {
        bench->in_force.count = 0;
        error = 0;
    }
    if (!error)
        error = write_bank(bench, rules, (uint32_t)spare);
    if (!error)
        edition_commit(&rules->edition, trial_ns);
    free(bench);
    return error;
}

const char *rules_explain(int error)
{
    _Static_assert(RULES_MAX == 1024, "the message gives the number");

    switch (error) {
    case -ENOSPC:
        return "there is room for 1024 rules; delete some, or keep addresses in the blocklist";
    case -EEXIST:
        return "two rules have the same id; give one of them another, or none";
    case -EOVERFLOW:
        return "the rules' ids have run out; save, detach, attach, and restore without ids";
    case -EUCLEAN:
        return "something else has written to the rules' maps; run 'pillion rule flush'";
    default:
        return edition_explain(error);
    }
}
