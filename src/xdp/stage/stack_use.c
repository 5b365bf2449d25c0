/* SPDX-License-Identifier: MIT */
/*
 * How much stack a stage takes, as Linux 6.1 counts it. The verifier cannot be left to judge: it
 * lets a stage have whatever this kernel and today's other stages leave, and the next may need it.
 */
#include "xdp/stage/object.h"

#include <errno.h>
#include <linux/bpf.h>
#include <stdlib.h>
#include <string.h>

enum {
    FRAME_UNIT = 32,
    NOWHERE = -1,
};

/* One for each instruction. The last three are set where a function starts. */
struct place {
    struct bpf_insn instruction;
    int64_t callee; /* the place that it calls, or hands to a helper as a callback */
    bool starts_function;
    int frame;
    int with_callees;
};

static bool is_call(struct bpf_insn instruction)
{
    return instruction.code == (BPF_JMP | BPF_CALL) && instruction.src_reg == BPF_PSEUDO_CALL;
}

/* clang reaches the stack by an offset from R10, or adds one to a copy that it has just made. */
static int reach_of(struct bpf_insn before, struct bpf_insn now)
{
    const unsigned class = BPF_CLASS(now.code);
    int offset = 0;

    if ((class == BPF_LDX && now.src_reg == BPF_REG_10) ||
        ((class == BPF_ST || class == BPF_STX) && now.dst_reg == BPF_REG_10))
        offset = now.off;
    else if (before.code == (BPF_ALU64 | BPF_MOV | BPF_X) && before.src_reg == BPF_REG_10 &&
             now.code == (BPF_ALU64 | BPF_ADD) && now.dst_reg == before.dst_reg)
        offset = now.imm;
    return offset < INT16_MIN ? -INT16_MIN : -offset;
}

static void relocate(const struct elf_file *file, const Elf64_Shdr *relocations,
                     struct place *places)
{
    for (size_t i = 0; i < relocations->sh_size / sizeof(Elf64_Rel); i++) {
        const Elf64_Rel relocation = elf_file_relocation(file, relocations, i);
        const Elf64_Sym *symbol = &file->symbols[ELF64_R_SYM(relocation.r_info)];
        struct place *place = &places[relocation.r_offset / sizeof(struct bpf_insn)];
        const int64_t start = (int64_t)(symbol->st_value / sizeof(struct bpf_insn));

        if (symbol->st_shndx != relocations->sh_info)
            place->callee = NOWHERE;
        else if (is_call(place->instruction))
            place->callee = start + place->instruction.imm + 1;
        else
            place->callee = start + place->instruction.imm / (int)sizeof(struct bpf_insn);
    }
}

static void read_code(const struct elf_file *file, unsigned text, struct place *places,
                      int64_t count)
{
    const char *code = file->bytes + file->sections[text].sh_offset;

    for (int64_t i = 0; i < count; i++) {
        struct bpf_insn *instruction = &places[i].instruction;
        memcpy(instruction, code + i * sizeof(*instruction), sizeof(*instruction));
        places[i].callee = is_call(*instruction) ? i + instruction->imm + 1 : NOWHERE;
    }
    for (unsigned i = 0; i < file->section_count; i++)
        if (file->sections[i].sh_type == SHT_REL && file->sections[i].sh_info == text)
            relocate(file, &file->sections[i], places);
    for (unsigned i = 0; i < file->symbol_count; i++) {
        const Elf64_Sym *symbol = &file->symbols[i];
        if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx == text)
            places[symbol->st_value / sizeof(struct bpf_insn)].starts_function = true;
    }
}

static void measure_frames(struct place *places, int64_t count)
{
    struct place *function = places;

    for (int64_t i = 0; i < count; i++) {
        const int reach = reach_of(places[i ? i - 1 : 0].instruction, places[i].instruction);
        const int frame = reach > 0 ? (reach + FRAME_UNIT - 1) / FRAME_UNIT : 1;
        if (places[i].starts_function)
            function = &places[i];
        if (function->frame < frame * FRAME_UNIT)
            function->with_callees = function->frame = frame * FRAME_UNIT;
    }
}

/* Takes at least one more level of calls into account. */
static void add_callees(struct place *places, int64_t count)
{
    struct place *function = places;

    for (int64_t i = 0; i < count; i++) {
        const int64_t callee = places[i].callee;
        if (places[i].starts_function)
            function = &places[i];
        if (callee < 0 || callee >= count || function->with_callees > STAGE_MAX_STACK)
            continue;
        const int need = function->frame + places[callee].with_callees;
        if (function->with_callees < need)
            function->with_callees = need < INT16_MAX ? need : INT16_MAX;
    }
}

int stage_stack_use(const struct elf_file *file, const Elf64_Sym *entry)
{
    const int64_t count =
        (int64_t)(file->sections[entry->st_shndx].sh_size / sizeof(struct bpf_insn));
    /* The last is for a piece of an instruction, or an empty function at the end. */
    struct place *places = calloc(count + 1, sizeof(*places));
    if (!places)
        return -ENOMEM;

    read_code(file, entry->st_shndx, places, count);
    measure_frames(places, count);
    for (int calls = 0; calls < STAGE_MAX_STACK / FRAME_UNIT; calls++)
        add_callees(places, count);
    const int use = places[entry->st_value / sizeof(struct bpf_insn)].with_callees;
    free(places);
    return use;
}
