/* SPDX-License-Identifier: MIT */
#include "pillion/capture/expression.h"

#include <argz.h>
#include <pcap/pcap.h>
#include <stdbool.h>
#include <stdlib.h>

#include "common/log.h"

_Static_assert(sizeof(struct bpf_insn) == sizeof(struct sock_filter), "they are the same thing");

/* Some versions of libpcap compile such loads even without a socket. They would match nothing. */
static bool reads_socket_metadata(const struct bpf_program *program)
{
    for (unsigned i = 0; i < program->bf_len; i++) {
        struct bpf_insn instruction = program->bf_insns[i];
        if (BPF_CLASS(instruction.code) == BPF_LD && BPF_MODE(instruction.code) == BPF_ABS &&
            instruction.k >= (uint32_t)SKF_AD_OFF)
            return true;
    }
    return false;
}

static struct capture_request *compile(pcap_t *pcap, const char *text, uint32_t snap_length)
{
    struct bpf_program program;
    struct capture_request *request = NULL;

    if (pcap_compile(pcap, &program, text, 1, PCAP_NETMASK_UNKNOWN) < 0) {
        log_line("bad filter '%s': %s; `man pcap-filter` has the syntax", text, pcap_geterr(pcap));
        return NULL;
    }
    size_t size = program.bf_len * sizeof(*program.bf_insns);
    if (program.bf_len > CAPTURE_MAX_INSTRUCTIONS) {
        log_line("the filter takes %u instructions: shorten it to %d", program.bf_len,
                 CAPTURE_MAX_INSTRUCTIONS);
    } else if (reads_socket_metadata(&program)) {
        log_line("bad filter '%s': inbound, outbound and ifindex need a kernel socket; use `dst "
                 "port` or `src port`",
                 text);
    } else if (!(request = malloc(sizeof(*request) + size))) {
        log_line("out of memory for the filter");
    } else {
        *request = (struct capture_request){snap_length, program.bf_len};
        memcpy(request->instructions, program.bf_insns, size);
    }
    pcap_freecode(&program);
    return request;
}

struct capture_request *expression_compile(char **words, uint32_t snap_length)
{
    struct capture_request *request = NULL;
    pcap_t *pcap = pcap_open_dead(DLT_EN10MB, (int)snap_length);
    char *text = NULL;
    size_t size = 0;

    if (pcap && argz_create(words, &text, &size) == 0) {
        argz_stringify(text, size, ' ');
        request = compile(pcap, text ? text : "", snap_length);
    } else {
        log_line("out of memory for the filter");
    }
    free(text);
    if (pcap)
        pcap_close(pcap);
    return request;
}
