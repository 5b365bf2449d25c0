/* SPDX-License-Identifier: MIT */
#include "capture/filter.h"

/* `ahead` is the number of instructions that follow. */
static bool is_safe(struct sock_filter instruction, size_t ahead)
{
    uint16_t code = instruction.code;
    if (code > UINT8_MAX)
        return false;
    if (BPF_CLASS(code) == BPF_ALU)
        return BPF_OP(code) <= BPF_XOR;
    if (code == (BPF_JMP | BPF_JA))
        return instruction.k < ahead;
    if (BPF_CLASS(code) == BPF_JMP)
        return BPF_OP(code) != BPF_JA && BPF_OP(code) <= BPF_JSET && instruction.jt < ahead &&
               instruction.jf < ahead;

    switch (code) {
    case BPF_LD | BPF_MEM:
    case BPF_LDX | BPF_MEM:
    case BPF_ST:
    case BPF_STX:
        return instruction.k < BPF_MEMWORDS;
    case BPF_LD | BPF_ABS:
    case BPF_LD | BPF_H | BPF_ABS:
    case BPF_LD | BPF_B | BPF_ABS:
    case BPF_LD | BPF_IND:
    case BPF_LD | BPF_H | BPF_IND:
    case BPF_LD | BPF_B | BPF_IND:
    case BPF_LD | BPF_LEN:
    case BPF_LDX | BPF_LEN:
    case BPF_LD:
    case BPF_LDX:
    case BPF_LDX | BPF_B | BPF_MSH:
    case BPF_MISC:
    case BPF_MISC | BPF_TXA:
    case BPF_RET:
    case BPF_RET | BPF_A:
        return true;
    default:
        return false;
    }
}

bool filter_is_safe(const struct sock_filter *program, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!is_safe(program[i], count - 1 - i))
            return false;
    return count > 0 && BPF_CLASS(program[count - 1].code) == BPF_RET;
}

struct machine {
    const struct piece *pieces;
    uint32_t length;
    uint32_t a;
    uint32_t x;
    uint32_t scratch[BPF_MEMWORDS];
};

/* False beyond the frame's end. */
static bool load(const struct machine *machine, struct sock_filter instruction, uint32_t *value)
{
    uint16_t mode = BPF_MODE(instruction.code);
    if (mode == BPF_IMM || mode == BPF_LEN) {
        *value = mode == BPF_IMM ? instruction.k : machine->length;
        return true;
    }
    if (mode == BPF_MEM) {
        *value = machine->scratch[instruction.k];
        return true;
    }

    uint16_t width = BPF_SIZE(instruction.code);
    uint32_t size = width == BPF_W ? 4 : width == BPF_H ? 2 : 1;
    uint64_t at = (uint64_t)instruction.k + (mode == BPF_IND ? machine->x : 0);
    if (at + size > machine->length)
        return false;
    const struct piece *piece = machine->pieces;
    uint32_t bytes = 0;
    for (; size > 0; size--, at++) {
        for (; unlikely(at >= piece->length); piece++)
            at -= piece->length;
        bytes = bytes << 8 | piece->data[at];
    }
    *value = mode == BPF_MSH ? 4 * (bytes & 0xf) : bytes;
    return true;
}

static uint32_t calculate(uint16_t operation, uint32_t a, uint32_t operand)
{
    switch (operation) {
    case BPF_ADD:
        return a + operand;
    case BPF_SUB:
        return a - operand;
    case BPF_MUL:
        return a * operand;
    case BPF_DIV:
        return a / operand;
    case BPF_MOD:
        return a % operand;
    case BPF_OR:
        return a | operand;
    case BPF_AND:
        return a & operand;
    case BPF_XOR:
        return a ^ operand;
    case BPF_LSH:
        return operand < 32 ? a << operand : 0;
    case BPF_RSH:
        return operand < 32 ? a >> operand : 0;
    default:
        return -a;
    }
}

static uint32_t jump_distance(struct sock_filter instruction, uint32_t a, uint32_t operand)
{
    switch (BPF_OP(instruction.code)) {
    case BPF_JEQ:
        return a == operand ? instruction.jt : instruction.jf;
    case BPF_JGT:
        return a > operand ? instruction.jt : instruction.jf;
    case BPF_JGE:
        return a >= operand ? instruction.jt : instruction.jf;
    case BPF_JSET:
        return a & operand ? instruction.jt : instruction.jf;
    default:
        return instruction.k;
    }
}

uint32_t filter_run(const struct sock_filter *program, const struct piece *pieces, uint32_t length)
{
    struct machine machine = {.pieces = pieces, .length = length};

    for (;; program++) {
        uint16_t code = program->code;
        uint32_t operand = BPF_SRC(code) == BPF_X ? machine.x : program->k;
        switch (BPF_CLASS(code)) {
        case BPF_LD:
        case BPF_LDX:
            if (!load(&machine, *program, BPF_CLASS(code) == BPF_LD ? &machine.a : &machine.x))
                return 0;
            break;
        case BPF_ST:
        case BPF_STX:
            machine.scratch[program->k] = code == BPF_ST ? machine.a : machine.x;
            break;
        case BPF_ALU:
            if (operand == 0 && (BPF_OP(code) == BPF_DIV || BPF_OP(code) == BPF_MOD))
                return 0;
            machine.a = calculate(BPF_OP(code), machine.a, operand);
            break;
        case BPF_JMP:
            program += jump_distance(*program, machine.a, operand);
            break;
        case BPF_MISC:
            if (BPF_MISCOP(code) == BPF_TAX)
                machine.x = machine.a;
            else
                machine.a = machine.x;
            break;
        default:
            return BPF_RVAL(code) == BPF_A ? machine.a : program->k;
        }
    }
}
