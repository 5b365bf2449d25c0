/* SPDX-License-Identifier: MIT */
#include "guard/lists/index.h"

enum {
    /* A leaf with more records becomes a node, while there is room. */
    LEAF_RECORDS = 8,
    FEWEST_CHILDREN = 2,
};

/* Positions are those in the map, where 0 is none. */
struct builder {
    struct list_index *index;
    struct item *items;
    bool is_roomy; /* nodes get 2 to 4 children for each record, not one for 2 to 4 records */
};

static struct list_record *record_at(const struct builder *builder, uint32_t position)
{
    return &builder->items[position - builder->index->first_record].record;
}

static void put_deciders_last(struct items *items, const struct list_bank *names)
{
    for (size_t i = 1; i < items->count; i++) {
        const struct item before = items->at[i - 1];
        if (compare_prefixes(&before.record, &items->at[i].record) == 0 &&
            record_outranks(&before.record, &items->at[i].record, names)) {
            items->at[i - 1] = items->at[i];
            items->at[i] = before;
        }
    }
}

/* That record or its nearest ancestor that holds the key. */
static uint32_t holder_from(const struct builder *builder, uint32_t position, struct list_key key)
{
    while (position && !list_record_holds(record_at(builder, position), key))
        position = record_at(builder, position)->parent;
    return position;
}

static void link_parents(const struct builder *builder, uint32_t first, uint32_t end)
{
    for (uint32_t position = first; position < end; position++) {
        struct list_record *record = record_at(builder, position);
        uint32_t parent = position > first ? holder_from(builder, position - 1, record->key) : 0;

        if (parent && record_at(builder, parent)->bits == record->bits)
            parent = record_at(builder, parent)->parent;
        record->parent = parent;
    }
}

/* Two prefixes overlap only if one holds the start of the other. */
static void mark_overlaps(const struct builder *builder, const uint32_t *blocks,
                          const uint32_t *allows)
{
    uint32_t next = allows[0];
    uint32_t holder = 0;

    for (uint32_t position = blocks[0]; position < blocks[1]; position++) {
        struct list_record *block = record_at(builder, position);
        while (next < allows[1] && !list_key_is_before(block->key, record_at(builder, next)->key))
            holder = next++;
        holder = holder_from(builder, holder, block->key);
        block->meets_allow =
            holder || (next < allows[1] && list_record_holds(block, record_at(builder, next)->key));
    }
}

static unsigned common_bits(struct list_key a, struct list_key b)
{
    if (a.high != b.high)
        return (unsigned)__builtin_clzll(a.high ^ b.high);
    return a.low != b.low ? 64 + (unsigned)__builtin_clzll(a.low ^ b.low) : ADDRESS_BITS;
}

static unsigned bits_left_in_half(const struct list_record *record, unsigned skip)
{
    return min_u32(section_bits(record->section) - skip, 64 - skip % 64);
}

static unsigned parts_touched(const struct list_record *record, union list_word node)
{
    const unsigned fixed = node.node.skip + node.node.width;

    if (record->bits <= fixed)
        return LIST_ALL_PARTS;
    const unsigned known = record->bits - fixed;
    const unsigned span = known < LIST_PART_BITS ? 1U << (LIST_PART_BITS - known) : 1;
    const uint64_t rest = list_key_from(record->key, node.node.skip) << node.node.width;
    return ((1U << span) - 1) << (rest >> (64 - LIST_PART_BITS)) & LIST_ALL_PARTS;
}

/* Where an address, or its half, ends within the bits that choose a part, some are never chosen. */
static unsigned parts_in_use(const struct list_record *record, union list_word node)
{
    static const uint16_t by_bits_left[] = {0x0001, 0x0101, 0x1111, 0x5555, LIST_ALL_PARTS};
    const unsigned left = bits_left_in_half(record, node.node.skip) - node.node.width;

    return by_bits_left[min_u32(left, LIST_PART_BITS)];
}

static void fill_children(const struct builder *builder, union list_word leaf, union list_word node,
                          union list_word *children)
{
    const unsigned skip = node.node.skip;
    const unsigned width = node.node.width;
    const uint32_t end = leaf.leaf.first + leaf.leaf.count;
    const struct list_key shared = key_cut(record_at(builder, leaf.leaf.first)->key, skip);
    uint32_t position = leaf.leaf.first;
    uint32_t cover = leaf.leaf.is_covered ? position - 1 : 0;

    for (uint64_t child = 0; child < 1ULL << width; child++) {
        struct list_key start = shared;
        *(skip < 64 ? &start.high : &start.low) |= child << (64 - width) >> (skip & 63);
        cover = holder_from(builder, cover, start);

        const uint32_t first = position;
        unsigned parts = cover ? LIST_ALL_PARTS : 0;
        bool is_one_for_each_part = !cover;
        for (; position < end; position++) {
            const struct list_record *record = record_at(builder, position);
            if (list_key_from(record->key, skip) >> (64 - width) != child)
                break;
            const unsigned touched = parts_touched(record, node) & parts_in_use(record, node);
            is_one_for_each_part &= !(touched & parts) && !(touched & (touched - 1));
            parts |= touched;
        }
        children[child] = (union list_word){0};
        if (parts)
            children[child].leaf = (typeof(leaf.leaf)){
                .parts = parts,
                .is_covered = cover != 0,
                .count = is_one_for_each_part ? 0 : position - first,
                .first = position > first ? first : cover + 1,
            };
        if (position > first)
            cover = position - 1;
    }
}

static unsigned log2_of(uint32_t number)
{
    return 31 - (unsigned)__builtin_clz(number);
}

/* Turns a leaf into a node that skips the bits which its records share, if that is of use. */
static void divide(const struct builder *builder, union list_word *word, bool is_root)
{
    struct list_index *index = builder->index;
    const union list_word leaf = *word;

    if (!leaf.leaf.parts || (!is_root && leaf.leaf.count <= LEAF_RECORDS))
        return;
    const struct list_record *first = record_at(builder, leaf.leaf.first);
    const struct list_record *last = record_at(builder, leaf.leaf.first + leaf.leaf.count - 1);
    const unsigned bits = section_bits(first->section);
    const unsigned shared = common_bits(first->key, last->key);
    if (shared >= bits && !is_root)
        return;

    const unsigned skip = shared < bits ? shared : bits - 1;
    const unsigned left_in_half = bits_left_in_half(first, skip);
    const unsigned wanted = log2_of(leaf.leaf.count | 2 * FEWEST_CHILDREN);
    const unsigned width = min_u32(builder->is_roomy ? wanted + 2 : wanted - 1, left_in_half);
    if (1U << width > index->word_room - index->word_count)
        return;

    *word = (union list_word){0};
    word->node.skip = skip;
    word->node.width = width;
    word->node.children = index->first_word + index->word_count;
    fill_children(builder, leaf, *word, index->words + index->word_count);
    index->word_count += 1U << width;
}

void list_index_build(struct list_index *index, struct items *items, const struct list_bank *names)
{
    const struct builder builder = {
        .index = index,
        .items = items->at,
        .is_roomy = 16 * (items->count + 4) <= index->word_room,
    };
    uint32_t starts[LIST_SECTIONS + 1];

    for (unsigned section = 0; section <= LIST_SECTIONS; section++)
        starts[section] = index->first_record +
                          (uint32_t)items_seek(items, &(struct list_record){.section = section});
    put_deciders_last(items, names);

    /* The roots always fit, and XDP expects them to be nodes. */
    index->word_count = 0;
    for (unsigned section = 0; section < LIST_SECTIONS; section++) {
        union list_word *root = &index->roots[section];
        link_parents(&builder, starts[section], starts[section + 1]);
        *root = (union list_word){0};
        if (starts[section + 1] == starts[section])
            continue;
        root->leaf.parts = LIST_ALL_PARTS;
        root->leaf.first = starts[section];
        root->leaf.count = starts[section + 1] - starts[section];
        divide(&builder, root, true);
    }
    for (unsigned section = 0; section < SECTION_ALLOW; section++)
        mark_overlaps(&builder, &starts[section], &starts[section | SECTION_ALLOW]);

    /* Level by level, so that it is the deepest that go without if the room runs out. */
    uint32_t next = 0;
    for (unsigned depth = 1; depth < LIST_MAX_DEPTH; depth++)
        for (const uint32_t level_end = index->word_count; next < level_end; next++)
            divide(&builder, &index->words[next], false);
}
