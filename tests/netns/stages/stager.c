/* SPDX-License-Identifier: MIT */
/*
 * stager INTERFACE|- QUEUE [VERB ARGUMENT]...
 *
 * Opens a stack on that queue, or on Linux's sockets, and prints each verb with its outcome:
 *
 *     file PATH, memory PATH    loads a stage
 *     map NAME                  writes to that map's first entry, and gives the map's id
 *     drop USER                 drops its privileges
 *     await NAME                waits for SIGUSR1
 *     fork NAME                 leaves a child that holds all descriptors while this program runs
 *     stop NAME                 stops the stack
 */
#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <pillion.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static void print_log(void *context, enum pillion_log_level level, const char *message)
{
    (void)context;
    if (level == PILLION_LOG_ERROR)
        fprintf(stderr, "%s\n", message);
}

static int load_from_memory(struct pillion *stack, const char *path)
{
    static char object[1 << 20];
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return -errno;
    const ssize_t size = read(file, object, sizeof(object));
    close(file);
    return size < 0 ? -EIO : pillion_load_stage(stack, object, size);
}

static int use_map(struct pillion *stack, const char *name)
{
    static const char zeros[64];
    struct bpf_map_info info = {0};
    uint32_t size = sizeof(info);
    const int map = pillion_stage_map(stack, name);
    if (map < 0)
        return map;

    int error = bpf_map_update_elem(map, zeros, zeros, BPF_ANY);
    if (!error)
        error = bpf_obj_get_info_by_fd(map, &info, &size);
    close(map);
    return error ? error : (int)info.id;
}

static int leave_child(void)
{
    const pid_t child = fork();
    if (child != 0)
        return child < 0 ? -errno : 0;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    pause();
    _exit(0);
}

static int obey(struct pillion **stack, const char *verb, const char *argument, sigset_t *signals)
{
    if (strcmp(verb, "file") == 0)
        return pillion_load_stage_file(*stack, argument);
    if (strcmp(verb, "memory") == 0)
        return load_from_memory(*stack, argument);
    if (strcmp(verb, "map") == 0)
        return use_map(*stack, argument);
    if (strcmp(verb, "drop") == 0)
        return pillion_drop_privileges(*stack, argument);
    if (strcmp(verb, "fork") == 0)
        return leave_child();
    if (strcmp(verb, "stop") == 0) {
        pillion_stop(*stack, 0);
        *stack = NULL;
        return 0;
    }
    printf("awaiting %s\n", argument);
    return sigwaitinfo(signals, NULL) < 0 ? -errno : 0;
}

int main(int argc, char **argv)
{
    struct pillion_options options = {.size = sizeof(options), .log = print_log};
    struct pillion *stack;
    sigset_t signals;

    if (argc < 3 || argc % 2 == 0)
        return 2;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    setlinebuf(stdout);
    if (strcmp(argv[1], "-") == 0) {
        options.io = PILLION_IO_KERNEL;
    } else {
        options.device = argv[1];
        options.first_queue = strtoul(argv[2], NULL, 10);
        options.queue_count = 1;
    }
    if (pillion_open(&options, &stack) < 0)
        return 1;
    for (int i = 3; i < argc; i += 2)
        printf("%s %d\n", argv[i], obey(&stack, argv[i], argv[i + 1], &signals));
    pillion_stop(stack, 0);
    return 0;
}
