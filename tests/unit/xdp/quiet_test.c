/* SPDX-License-Identifier: MIT */
/* A thread is quiet for as long as the kernel verifies, and others may hold a stack's lock. */
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <time.h>

#include <bpf/libbpf.h>
#include <cmocka.h>

#include "xdp/quiet.h"

static int printed;

static int count(enum libbpf_print_level level, const char *format, va_list arguments)
{
    (void)format;
    (void)arguments;
    printed += level == LIBBPF_WARN;
    return 0;
}

static void provoke_warning(const char *name)
{
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = name);
    bpf_object__close(bpf_object__open_mem("no object", sizeof("no object"), &options));
}

static void *warn_quietly_then_aloud(void *remark)
{
    quiet_begin();
    provoke_warning("second");
    *(struct kernel_remark *)remark = quiet_end();
    if (printed == 0)
        provoke_warning("aloud");
    return NULL;
}

static void quiet_threads_do_not_wait_for_each_other(void **state)
{
    static struct kernel_remark others;
    const struct timespec deadline = {.tv_sec = time(NULL) + 20};
    pthread_t other;

    (void)state;
    libbpf_set_print(count);
    quiet_begin();
    assert_int_equal(pthread_create(&other, NULL, warn_quietly_then_aloud, &others), 0);
    assert_int_equal(pthread_timedjoin_np(other, NULL, &deadline), 0);
    assert_non_null(strstr(others.warning, "second"));
    assert_true(printed > 0);

    printed = 0;
    provoke_warning("first");
    const struct kernel_remark ours = quiet_end();
    assert_non_null(strstr(ours.warning, "first"));
    assert_int_equal(printed, 0);
    assert_true(libbpf_set_print(NULL) == count);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(quiet_threads_do_not_wait_for_each_other)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
