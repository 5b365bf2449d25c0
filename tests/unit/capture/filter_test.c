/* SPDX-License-Identifier: MIT */
/* The filter machine against libpcap's, and against programs that no compiler would make. */
#include "capture/filter.h"

#include <pcap/pcap.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum {
    FRAME = 96,
    LONGEST = 12
};

static uint32_t draw(uint32_t limit)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(state >> 32) % limit;
}

/* Each piece is an allocation of its own, so that a sanitizer sees a read beyond it. */
static uint32_t run_in_pieces(const struct sock_filter *program, const uint8_t *frame)
{
    struct piece pieces[FRAME];
    unsigned count = 0;
    for (uint32_t at = 0; at < FRAME; at += pieces[count++].length) {
        uint32_t length = min_u32(1 + draw(40), FRAME - at);
        pieces[count] = (struct piece){memcpy(malloc(length), frame + at, length), length};
    }
    uint32_t result = filter_run(program, pieces, FRAME);
    while (count > 0)
        free((void *)pieces[--count].data);
    return result;
}

static void draw_frame(uint8_t frame[FRAME])
{
    bool v6 = draw(2);
    for (unsigned i = 0; i < FRAME; i++)
        frame[i] = draw(2) ? 0 : draw(256);
    store_be16(frame + 12, v6 ? ETHERTYPE_V6 : ETHERTYPE_V4);
    frame[14] = v6 ? 0x60 : 0x45 + draw(11);
    frame[v6 ? 20 : 23] = draw(4) ? IP_PROTOCOL_TCP : 1;
}

static void agrees_with_libpcap(void **state)
{
    static const char *const expressions[] = {
        "tcp port 0",
        "ip6 and tcp dst portrange 1-9000",
        "tcp[tcpflags] & (tcp-syn|tcp-fin) != 0",
        "ip[2:2] - ((ip[0] & 0xf) << 2) - ((tcp[12] & 0xf0) >> 2) < 300",
        "ether[ether[30]:4] > 5",
        "ether[40] * ether[41] + 7 >= ether[42:2] / ether[44]",
        "((ether[40] % ether[41]) ^ ether[42]) > (ether[43] | 3)",
        "(ether[40:4] >> ether[28]) > (ether[46] << ether[29])",
        "-ether[50] & 0xff > len",
        "ether[94:2] = 0 or ether[95:2] = 0",
    };
    (void)state;
    pcap_t *pcap = pcap_open_dead(DLT_EN10MB, 200);
    for (size_t i = 0; i < sizeof(expressions) / sizeof(*expressions); i++) {
        struct bpf_program compiled;
        if (pcap_compile(pcap, &compiled, expressions[i], 1, 0) < 0)
            fail_msg("%s: %s", expressions[i], pcap_geterr(pcap));
        const struct sock_filter *program = (const void *)compiled.bf_insns;
        assert_true(filter_is_safe(program, compiled.bf_len));
        unsigned passed = 0;
        for (int round = 0; round < 2000; round++) {
            uint8_t frame[FRAME];
            draw_frame(frame);
            uint32_t wanted = bpf_filter(compiled.bf_insns, frame, FRAME, FRAME);
            assert_int_equal(run_in_pieces(program, frame), wanted);
            passed += wanted > 0;
        }
        assert_in_range(passed, 1, 1999);
        pcap_freecode(&compiled);
    }
    pcap_close(pcap);
}

static void refuses_what_could_escape(void **state)
{
    static const struct sock_filter faults[] = {
        {BPF_JMP | BPF_JA, 0, 0, 1},
        {BPF_JMP | BPF_JA, 0, 0, UINT32_MAX},
        {BPF_JMP | BPF_JEQ, 1, 0, 0},
        {BPF_JMP | BPF_JGT | BPF_X, 0, 1, 0},
        {BPF_JMP | BPF_JA | BPF_X, 0, 0, 9},
        {BPF_JMP | 0x50, 0, 0, 9},
        {BPF_ST, 0, 0, BPF_MEMWORDS},
        {BPF_STX, 0, 0, BPF_MEMWORDS},
        {BPF_LD | BPF_MEM, 0, 0, BPF_MEMWORDS},
        {BPF_LDX | BPF_MEM, 0, 0, UINT32_MAX},
        {0x100, 0, 0, 0},
    };
    struct sock_filter program[] = {{BPF_JMP | BPF_JA, 0, 0, 0}, {BPF_RET, 0, 0, 1}};
    (void)state;
    assert_true(filter_is_safe(program, 2));
    assert_false(filter_is_safe(program, 0));
    assert_false(filter_is_safe(&(struct sock_filter){BPF_LD, 0, 0, 0}, 1));
    for (size_t i = 0; i < sizeof(faults) / sizeof(*faults); i++) {
        program[0] = faults[i];
        assert_false(filter_is_safe(program, 2));
    }
}

static void whatever_it_accepts_ends_well(void **state)
{
    (void)state;
    for (int round = 0; round < 20000; round++) {
        size_t count = 1 + draw(LONGEST);
        struct sock_filter *program = malloc(count * sizeof(*program));
        program[count - 1] = (struct sock_filter){BPF_RET | BPF_A, 0, 0, 0};
        for (size_t i = count - 1; i-- > 0;) {
            do {
                uint32_t k = draw(4) ? draw(draw(2) ? 20 : 2 * FRAME) : UINT32_MAX - draw(8);
                program[i] = (struct sock_filter){draw(256), draw(LONGEST), draw(LONGEST), k};
            } while (!filter_is_safe(program + i, count - i));
        }
        uint8_t frame[FRAME];
        draw_frame(frame);
        assert_int_equal(run_in_pieces(program, frame),
                         filter_run(program, &(struct piece){frame, FRAME}, FRAME));
        free(program);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_libpcap),
        cmocka_unit_test(refuses_what_could_escape),
        cmocka_unit_test(whatever_it_accepts_ends_well),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
