/* SPDX-License-Identifier: MIT */
#include "check.h"

#include "http/mime.h"
#include "http/url.h"

static void parts_of_a_url(void **state)
{
    (void)state;
    struct http_url url;
    assert_null(http_parse_url(http_text_of("http://[fd00::1]:8080/a/b?c=/d#e"), &url));
    assert_text(url.authority, "[fd00::1]:8080");
    assert_text(url.host, "fd00::1");
    assert_text(url.path, "/a/b");
    assert_text(url.query, "?c=/d");
    assert_int_equal(url.port, 8080);

    assert_null(http_parse_url(http_text_of("HTTP://name:"), &url));
    assert_text(url.host, "name");
    assert_text(url.path, "");
    assert_int_equal(url.port, 80);
    assert_false(url.secure);
}

static void bad_urls(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"name/", "http://"},
        {"http:///a", "missing"},
        {"http://fd00::1/", "brackets"},
        {"http://[fd00::1/", "not closed"},
        {"http://[fd00::1]80/", "port"},
        {"http://h:0/", "65535"},
        {"http://h:65536/", "65535"},
        {"http://h:8o/", "number"},
        {"http://u:p@h/", "user"},
        {"http://h\r\nA/", "character"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct http_url url;
        const char *problem = http_parse_url(http_text_of(cases[i][0]), &url);
        if (!problem || !strstr(problem, cases[i][1]))
            fail_msg("%s gives: %s", cases[i][0], problem ? problem : "no problem");
    }
}

static enum http_path_result decode(const char *path, struct http_text *decoded)
{
    static char buffer[16];
    struct http_writer out = {.data = buffer, .capacity = sizeof(buffer)};
    struct http_text input = exact_copy(http_text_of(path));
    enum http_path_result result = http_decode_path(input, &out);
    free((char *)input.data);
    *decoded = http_written(&out);
    return result;
}

static void paths_are_normalised(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", ""},
        {"/", ""},
        {"//a///b", "a/b"},
        {"/a/", "a/"},
        {"/a/.", "a/"},
        {"/a/b/..", "a/"},
        {"/a/../b", "b"},
        {"/a/./b/../c", "a/c"},
        {"/a%20b", "a b"},
        {"/a%2Fb", "a/b"},
        {"/%252e", "%2e"},
        {"/...", "..."},
        {"/..a/.b", "..a/.b"},
        {"/a+b", "a+b"},
        {"/%c3%A9", "\u00e9"},
        {"/%2fetc", "etc"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct http_text decoded;
        assert_int_equal(decode(cases[i][0], &decoded), HTTP_PATH_VALID);
        assert_text(decoded, cases[i][1]);
    }
}

static void bad_paths(void **state)
{
    (void)state;
    static const char *const above[] = {"/..",       "/../a",     "/a/../..",
                                        "/%2e%2E/a", "/.%2e%2fa", "//.."};
    static const char *const escapes[] = {"/%", "/%2", "/%g0", "/%0g", "/a%00"};
    struct http_text decoded;
    for (size_t i = 0; i < COUNT(above); i++)
        assert_int_equal(decode(above[i], &decoded), HTTP_PATH_ABOVE_ROOT);
    for (size_t i = 0; i < COUNT(escapes); i++)
        assert_int_equal(decode(escapes[i], &decoded), HTTP_PATH_BAD_ESCAPE);
    assert_int_equal(decode("/0123456789abcdef", &decoded), HTTP_PATH_VALID);
    assert_int_equal(decode("/0123456789abcdefg", &decoded), HTTP_PATH_TOO_LONG);
}

static void no_short_path_keeps_a_special_segment(void **state)
{
    (void)state;
    enum {
        LENGTH = 10,
        PATHS = 59049
    };
    for (int number = 0; number < PATHS; number++) {
        char path[LENGTH + 1] = "";
        for (int i = 0, rest = number; i < LENGTH; i++, rest /= 3)
            path[i] = "/.a"[rest % 3];
        struct http_text decoded;
        if (decode(path, &decoded) != HTTP_PATH_VALID)
            continue;
        char framed[LENGTH + 3] = "/";
        memcpy(framed + 1, decoded.data, decoded.length);
        if (decoded.length > 0 && decoded.data[decoded.length - 1] != '/')
            framed[decoded.length + 1] = '/';
        if (strstr(framed, "//") || strstr(framed, "/./") || strstr(framed, "/../"))
            fail_msg("%s became %s", path, framed);
    }
}

static void encoding(void **state)
{
    (void)state;
    char buffer[64];
    struct http_writer out = {.data = buffer, .capacity = sizeof(buffer)};
    http_write_path(&out, http_text_of("a b/\r\n%?#\\\xff"));
    http_write_url_part(&out, http_text_of("?a=%20&b=<\" >"));
    assert_text(http_written(&out), "a%20b/%0D%0A%25%3F%23%5C%FF?a=%20&b=%3C%22%20%3E");
    assert_false(out.overflowed);
    http_write(&out, "more than is left of it");
    assert_true(out.overflowed);
}

static void media_types(void **state)
{
    (void)state;
    assert_string_equal(http_media_type(http_text_of("a/b.min.CSS")), "text/css");
    assert_string_equal(http_media_type(http_text_of("a.css/b")), "application/octet-stream");
    assert_string_equal(http_media_type(http_text_of("css")), "application/octet-stream");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parts_of_a_url),
        cmocka_unit_test(bad_urls),
        cmocka_unit_test(paths_are_normalised),
        cmocka_unit_test(bad_paths),
        cmocka_unit_test(no_short_path_keeps_a_special_segment),
        cmocka_unit_test(encoding),
        cmocka_unit_test(media_types),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
