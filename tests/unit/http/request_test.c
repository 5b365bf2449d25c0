/* SPDX-License-Identifier: MIT */
#include "check.h"

#include <stdio.h>

#include "http/partial.h"
#include "http/request.h"

#define GET "GET / HTTP/1.1\r\nHost: h\r\n"

static struct http_request parsed(const char *text)
{
    struct http_request request;
    assert_int_equal(http_parse_request(http_text_of(text), &request), HTTP_COMPLETE);
    return request;
}

static void parts_of_a_request(void **state)
{
    (void)state;
    struct http_request request =
        parsed("\r\nHEAD /a%20b?x=/?y HTTP/1.1\r\nhOsT:h\r\nEmpty:\r\nA: \t b\tc \r\n\r\nNEXT");
    assert_int_equal(request.method, HTTP_HEAD);
    assert_text(request.path, "/a%20b");
    assert_text(request.query, "?x=/?y");
    assert_memory_equal(request.path.data - strlen("\r\nHEAD ") + request.head.length, "NEXT", 4);

    static const char *const expected[][2] = {{"hOsT", "h"}, {"Empty", ""}, {"A", "b\tc"}};
    struct http_field field;
    for (size_t i = 0; i < COUNT(expected); i++) {
        assert_true(http_next_field(&request.head.fields, &field));
        assert_text(field.name, expected[i][0]);
        assert_text(field.value, expected[i][1]);
    }
    assert_false(http_next_field(&request.head.fields, &field));
}

static void forms_of_target(void **state)
{
    (void)state;
    assert_text(parsed("GET HTTP://[fd00::1]:81/a?b HTTP/1.0\r\n\r\n").path, "/a");
    assert_text(parsed("GET http://h?b HTTP/1.0\r\n\r\n").query, "?b");
    assert_int_equal(parsed("OPTIONS * HTTP/1.0\r\n\r\n").method, HTTP_OPTIONS);
    assert_int_equal(parsed("CONNECT h:443 HTTP/1.0\r\n\r\n").method, HTTP_CONNECT);
    assert_int_equal(parsed("get / HTTP/1.0\r\n\r\n").method, HTTP_UNKNOWN_METHOD);
}

static void persistence(void **state)
{
    (void)state;
    assert_true(parsed(GET "\r\n").head.keep_alive);
    assert_true(parsed(GET "Connection: closed\r\n\r\n").head.keep_alive);
    assert_true(parsed("GET / HTTP/1.2\r\nHost: h\r\n\r\n").head.keep_alive);
    assert_false(parsed(GET "Connection: keep-alive,, Close\r\n\r\n").head.keep_alive);
    assert_false(parsed("GET / HTTP/1.0\r\n\r\n").head.keep_alive);
    assert_true(parsed("GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n").head.keep_alive);
}

static void framing(void **state)
{
    (void)state;
    assert_int_equal(parsed(GET "Content-Length: 0\r\n\r\n").head.framing, HTTP_NO_BODY);
    assert_int_equal(parsed(GET "Transfer-Encoding: Chunked\r\n\r\n").head.framing, HTTP_CHUNKED);
    struct http_head head = parsed(GET "Content-Length: 7\r\nContent-Length: 7\r\n\r\n").head;
    assert_int_equal(head.framing, HTTP_BY_LENGTH);
    assert_int_equal(head.content_length, 7);
}

static void refusals(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        int status;
    } cases[] = {
        {"\x16\x03\x01", 400},
        {"GET /\r\n", 400},
        {" GET / HTTP/1.1\r\n", 400},
        {"GET  / HTTP/1.1\r\n", 400},
        {"GET / HTTP/1.1 \r\n", 400},
        {"GET /a b HTTP/1.1\r\n", 400},
        {"GET /a#b HTTP/1.1\r\n", 400},
        {"GET /\x7f HTTP/1.1\r\n", 400},
        {"GET a HTTP/1.1\r\n", 400},
        {"GET ?a HTTP/1.1\r\n", 400},
        {"GET * HTTP/1.1\r\n", 400},
        {"GET ftp://h/ HTTP/1.1\r\n", 400},
        {"GET http://u@h/ HTTP/1.1\r\n", 400},
        {"GET / http/1.1\r\n", 400},
        {"GET / HTTP/1.10\r\n", 400},
        {"GET / HTTP/1.1\n", 400},
        {"GET / HTTP/1.1\r\n\r\n", 400},
        {"GET / HTTP/1.1\r\nHost: a/b\r\n\r\n", 400},
        {GET "Host: h\r\n\r\n", 400},
        {GET "\n", 400},
        {GET "\rx", 400},
        {GET "A: b\n", 400},
        {GET "A: b\rc", 400},
        {GET "A : b\r\n", 400},
        {GET ": b\r\n", 400},
        {GET "A\r\n", 400},
        {GET " folded: b\r\n", 400},
        {GET "Content-Length:\r\n", 400},
        {GET "Content-Length: +1\r\n", 400},
        {GET "Content-Length: 1, 1\r\n", 400},
        {GET "Content-Length: 18446744073709551617\r\n", 400},
        {GET "Content-Length: 0\r\nContent-Length: 2\r\n", 400},
        {GET "Content-Length: 0\r\nTransfer-Encoding: chunked\r\n\r\n", 400},
        {GET "Transfer-Encoding:\r\n\r\n", 400},
        {GET "Transfer-Encoding: xchunked\r\n\r\n", 400},
        {GET "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n", 400},
        {"GET / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n", 400},
        {GET "Transfer-Encoding: gzip, chunked\r\n\r\n", 501},
        {"PRI * HTTP/2.0\r\n", 505},
        {"GET / HTTP/0.9\r\n", 505},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct http_request request;
        if (http_parse_request(http_text_of(cases[i].text), &request) != HTTP_MALFORMED ||
            request.refusal != cases[i].status || !request.head.problem)
            fail_msg("no %d for %s", cases[i].status, cases[i].text);
    }
}

/* Values are scanned a word at a time, so every byte is tried at every place in a word. */
static void bytes_in_a_value(void **state)
{
    (void)state;
    for (int byte = 0; byte < 256; byte++) {
        for (size_t place = 0; place < 17; place++) {
            char text[] = GET "A:aaaaaaaaaaaaaaaaaaaaaaaa\r\n\r\n";
            struct http_request request;
            text[strlen(GET "A:") + place] = (char)byte;
            bool allowed = byte == '\t' || (byte >= ' ' && byte != 0x7f);
            assert_int_equal(
                http_parse_request((struct http_text){text, sizeof(text) - 1}, &request),
                allowed ? HTTP_COMPLETE : HTTP_MALFORMED);
        }
    }
}

static void every_prefix_is_incomplete(void **state)
{
    (void)state;
    struct http_text whole = http_text_of("\r\nGET /a?b HTTP/1.1\r\nHost: a.long.name\r\n\r\n");
    for (size_t length = 0; length < whole.length; length++) {
        struct http_request request;
        struct http_text prefix = exact_copy(http_text_at_most(whole, length));
        assert_int_equal(http_parse_request(prefix, &request), HTTP_INCOMPLETE);
        free((char *)prefix.data);
    }
}

static struct http_text head_of_length(size_t length)
{
    static char text[HTTP_REQUEST_HEAD_LIMIT + 2];
    snprintf(text, sizeof(text), GET "A: %0*d\r\n\r\n", (int)(length - strlen(GET) - 7), 0);
    return http_text_of(text);
}

static void the_limit_is_exact(void **state)
{
    (void)state;
    struct http_request request;
    assert_int_equal(http_parse_request(head_of_length(16384), &request), HTTP_COMPLETE);
    assert_int_equal(request.head.length, 16384);
    assert_int_equal(http_parse_request(head_of_length(16385), &request), HTTP_MALFORMED);
    assert_int_equal(request.refusal, 431);
}

/* Returns how often it would be parsed. The last byte must be one of those times. */
static size_t drip(struct http_text whole)
{
    struct http_partial partial = {0};
    size_t parses = 0;
    bool worth = false;
    for (size_t i = 0; i < whole.length; i++) {
        struct http_text byte = {whole.data + i, 1};
        assert_true(http_partial_append(&partial, byte, HTTP_REQUEST_HEAD_LIMIT));
        worth = http_partial_worth_parsing(&partial, i, HTTP_REQUEST_HEAD_LIMIT);
        parses += worth;
    }
    assert_true(worth);
    assert_memory_equal(partial.data, whole.data, partial.length);
    http_partial_clear(&partial);
    return parses;
}

static void a_dripped_head_is_parsed_seldom(void **state)
{
    (void)state;
    static char empty_lines[HTTP_REQUEST_HEAD_LIMIT];
    for (size_t i = 0; i < sizeof(empty_lines); i++)
        empty_lines[i] = "\r\n"[i % 2];
    assert_in_range(drip(head_of_length(16000)), 1, 520);
    assert_in_range(drip((struct http_text){empty_lines, sizeof(empty_lines)}), 1, 520);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parts_of_a_request),
        cmocka_unit_test(forms_of_target),
        cmocka_unit_test(persistence),
        cmocka_unit_test(framing),
        cmocka_unit_test(refusals),
        cmocka_unit_test(bytes_in_a_value),
        cmocka_unit_test(every_prefix_is_incomplete),
        cmocka_unit_test(the_limit_is_exact),
        cmocka_unit_test(a_dripped_head_is_parsed_seldom),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
