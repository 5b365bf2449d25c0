/* SPDX-License-Identifier: MIT */
/*
 * Two stacks on a simulated link, from seeds.
 *
 *   network-test               the fixed seeds, which must also reach all that reach.h lists
 *   network-test SEED          one seed, printing each segment
 *   network-test FIRST COUNT   that many seeds
 */
#include "common/check.h"
#include "network/world.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    FIXED_SEEDS = 5000,
    /* Ends an endless loop inside the core. A seed takes milliseconds. */
    WATCHDOG_SECONDS = 120,
};

static const char *program;
static uint64_t first_seed = 1;
static uint64_t seed_count = FIXED_SEEDS;
static bool traces;

/* Shared with the child that runs the seeds, so that even a crash is reported with its seed. */
static struct progress {
    uint64_t seed;
    struct reach reach;
} * progress;

static void run_seeds(void)
{
    /* cmocka's handlers would carry on with the parent's tests. */
    signal(SIGSEGV, SIG_DFL);
    signal(SIGBUS, SIG_DFL);
    signal(SIGFPE, SIG_DFL);
    signal(SIGILL, SIG_DFL);
    for (uint64_t i = 0; i < seed_count; i++) {
        progress->seed = first_seed + i;
        alarm(WATCHDOG_SECONDS);
        world_run(progress->seed, &progress->reach, traces);
    }
}

static void every_seed_ends_well(void **state)
{
    (void)state;
    fflush(NULL);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        run_seeds();
        exit(EXIT_SUCCESS);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    if (status != 0)
        fail_msg("seed %" PRIu64 " failed (%s). Replay it with: %s %" PRIu64, progress->seed,
                 WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "see above", program,
                 progress->seed);
}

static unsigned report(const char *name, uint64_t count)
{
    print_message("%-26s %12" PRIu64 "%s\n", name, count, count ? "" : "  never reached");
    return count == 0;
}

static void seeds_reach_everything(void **state)
{
    (void)state;
    unsigned missed = 0;
#define REPORT(name) missed += report(#name, progress->reach.name);
    REACHED_COUNTERS(REPORT)
    REACHED_SITUATIONS(REPORT)
#undef REPORT
    assert_int_equal(missed, 0);
}

static void few_sessions_expire(void **state)
{
    (void)state;
    const struct reach *reach = &progress->reach;
    print_message("%" PRIu64 " sessions expired\n", reach->sessions_expired);
    assert_in_range(reach->sessions_expired, 0, reach->sessions_completed / 500);
}

static bool parse_number(const char *text, uint64_t *number)
{
    char *end;
    *number = strtoull(text, &end, 10);
    return end != text && *end == '\0';
}

int main(int argc, char **argv)
{
    const struct CMUnitTest chosen_seeds[] = {cmocka_unit_test(every_seed_ends_well)};
    const struct CMUnitTest fixed_seeds[] = {
        cmocka_unit_test(every_seed_ends_well),
        cmocka_unit_test(seeds_reach_everything),
        cmocka_unit_test(few_sessions_expire),
    };

    program = argv[0];
    traces = argc == 2;
    seed_count = traces ? 1 : seed_count;
    if (argc > 3 || (argc > 1 && !parse_number(argv[1], &first_seed)) ||
        (argc > 2 && !parse_number(argv[2], &seed_count))) {
        fprintf(stderr, "usage: %s [SEED | FIRST COUNT]\n", program);
        return 2;
    }
    progress =
        mmap(NULL, sizeof(*progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (progress == MAP_FAILED)
        return EXIT_FAILURE;
    return argc > 1 ? cmocka_run_group_tests(chosen_seeds, NULL, NULL)
                    : cmocka_run_group_tests(fixed_seeds, NULL, NULL);
}
