/* SPDX-License-Identifier: MIT */
/*
 * Calls xdp/pipeline.h for the tests: `pipeline-shell DEVICE MTU auto|native|generic [FLAG]...`.
 * A flag is drop-udp, queue=N, or lender=PID,DESCRIPTOR,... for each process to borrow from.
 * Prints "RESULT MODE MESSAGE" for the opening, then one line for each command on standard input.
 */
#include "xdp/pipeline.h"

#include <arpa/inet.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <inttypes.h>
#include <linux/if_xdp.h>
#include <net/if.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <unistd.h>

static const char *const mode_names[] = {
    [PIPELINE_AUTO] = "auto", [PIPELINE_NATIVE] = "native", [PIPELINE_GENERIC] = "generic"};

/* The application's own callback, which the library must neither reach nor lose. */
__attribute__((format(printf, 2, 0))) static int print_all(enum libbpf_print_level level,
                                                           const char *format, va_list arguments)
{
    (void)level;
    return vfprintf(stderr, format, arguments);
}

static const char *next_word(void)
{
    const char *word = strtok(NULL, " \n");
    if (!word)
        abort();
    return word;
}

static uint32_t next_number(void)
{
    return strtoul(next_word(), NULL, 10);
}

static struct ip_address next_address(void)
{
    const char *text = next_word();
    uint8_t bytes[16];

    if (inet_pton(AF_INET, text, bytes) == 1)
        return ip_from_v4(bytes);
    if (inet_pton(AF_INET6, text, bytes) != 1)
        abort();
    return ip_from_v6(bytes);
}

/* The socket stays open until the process ends. */
static int add_socket(struct pipeline *pipeline, uint32_t queue)
{
    const int entries = 64;
    const int descriptor = socket(AF_XDP, SOCK_RAW, 0);

    if (descriptor < 0 || setsockopt(descriptor, SOL_XDP, XDP_RX_RING, &entries, sizeof(entries)))
        return -errno;
    return pipeline_add_socket(pipeline, queue, descriptor);
}

/* A child that holds copies of the descriptors until the test closes standard output. */
static int fork_holder(void)
{
    const pid_t child = fork();
    if (child == 0) {
        poll(&(struct pollfd){.fd = STDOUT_FILENO}, 1, -1);
        _exit(0);
    }
    return child < 0 ? -errno : 0;
}

/* `context` is the flags. */
static int borrow(void *context, unsigned lender, struct pipeline_loan *loan)
{
    static const char prefix[] = "lender=";
    char **flag = context;
    while (*flag && (strncmp(*flag, prefix, strlen(prefix)) != 0 || lender-- > 0))
        flag++;
    if (!*flag)
        return -ENOENT;

    char *at;
    int count = 0;
    const int process = pidfd_open((pid_t)strtol(*flag + strlen(prefix), &at, 10), 0);
    if (process < 0)
        return -errno;
    while (*at == ',') {
        loan->descriptors[count] = pidfd_getfd(process, (int)strtol(at + 1, &at, 10), 0);
        count += loan->descriptors[count] >= 0;
    }
    close(process);
    return count;
}

static void print_lent(const struct pipeline *pipeline)
{
    int descriptors[PIPELINE_MAX_DESCRIPTORS];
    const unsigned count = pipeline_lend(pipeline, descriptors);
    for (unsigned i = 0; i < count; i++)
        printf("%d ", descriptors[i]);
    putchar('\n');
}

static int take_relayed(const struct relay *relay)
{
    uint32_t length;
    int frames = 0;
    for (; relay_first(relay, &length); frames++)
        relay_pop(relay);
    return frames;
}

static int64_t run(struct pipeline *pipeline, const char *command)
{
    if (strcmp(command, "socket") == 0)
        return add_socket(pipeline, next_number());
    if (strcmp(command, "limit") == 0)
        return pipeline_limit_frames(pipeline, next_number());
    if (strcmp(command, "oversized") == 0)
        return (int64_t)pipeline_oversized_frames(pipeline);
    if (strcmp(command, "fork") == 0)
        return fork_holder();
    if (strcmp(command, "relayed") == 0)
        return take_relayed(pipeline_relay(pipeline));
    if (strcmp(command, "leaving") == 0) {
        pipeline_announce_leaving(pipeline, true);
        return 0;
    }

    const struct ip_address address = next_address();
    if (strcmp(command, "add") == 0)
        return pipeline_add_address(pipeline, &address);
    if (strcmp(command, "remove") == 0)
        return pipeline_remove_address(pipeline, &address);
    if (strcmp(command, "steer") == 0)
        return pipeline_steer(pipeline, &address, next_number());
    if (strcmp(command, "unsteer") == 0)
        return pipeline_unsteer(pipeline, &address, next_number());
    abort();
}

static void serve(struct pipeline *pipeline)
{
    char line[128];

    while (fgets(line, sizeof(line), stdin)) {
        const char *command = strtok(line, " \n");
        if (strcmp(command, "lend") == 0) {
            print_lent(pipeline);
            continue;
        }
        if (strcmp(command, "counters") != 0) {
            printf("%" PRId64 "\n", run(pipeline, command));
            continue;
        }
        for (unsigned i = 0; i < pipeline_counter_count(); i++)
            printf("%s=%" PRIu64 " ", pipeline_counter_name(i), pipeline_counter(pipeline, i));
        putchar('\n');
    }
}

int main(int argc, char **argv)
{
    if (argc < 4)
        return 2;
    struct pipeline_config config = {
        .device = argv[1],
        .ifindex = (int)if_nametoindex(argv[1]),
        .mtu = strtoul(argv[2], NULL, 10),
        .borrow = borrow,
        .borrow_context = argv + 4,
    };
    for (int i = 4; i < argc; i++) {
        config.drop_udp |= strcmp(argv[i], "drop-udp") == 0;
        if (strncmp(argv[i], "queue=", strlen("queue=")) == 0) {
            config.first_queue = strtoul(argv[i] + strlen("queue="), NULL, 10);
            config.queue_count = 1;
        }
    }
    while (config.mode < PIPELINE_GENERIC && strcmp(mode_names[config.mode], argv[3]) != 0)
        config.mode++;
    setvbuf(stdout, NULL, _IOLBF, 0);
    libbpf_set_print(print_all);

    struct pipeline *pipeline = NULL;
    char message[PIPELINE_MESSAGE_SIZE] = "not written";
    const int error = pipeline_open(&config, &pipeline, message);
    printf("%d %s %s\n", error, error ? "none" : mode_names[pipeline_mode(pipeline)], message);
    if (!error) {
        serve(pipeline);
        pipeline_close(pipeline);
    }
    if (libbpf_set_print(NULL) != print_all)
        fputs("libbpf's print callback was not restored\n", stderr);
    return 0;
}
