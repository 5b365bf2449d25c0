/* SPDX-License-Identifier: MIT */
#include "load/target.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/log.h"

enum {
    REQUEST_LIMIT = 64 * 1024,
    EXPECTED_LIMIT = 1 << 30
};

static bool resolve(struct target *target, const struct http_url *url)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    char port[sizeof("65535")];
    snprintf(port, sizeof(port), "%u", url->port);
    char *host = strndup(url->host.data, url->host.length);
    int error = host ? getaddrinfo(host, port, &hints, &target->addresses) : EAI_MEMORY;
    if (error != 0)
        log_line("cannot resolve '%.*s': %s; check the name, or put an address in the URL",
                 (int)url->host.length, url->host.data, gai_strerror(error));
    free(host);
    return error == 0;
}

static bool has_header(const struct headers *headers, const char *name_and_colon)
{
    for (size_t i = 0; i < headers->count; i++) {
        struct http_text line = http_text_of(headers->lines[i]);
        if (http_text_skip(&line, name_and_colon))
            return true;
    }
    return false;
}

static void write_request(struct http_writer *out, const struct settings *settings)
{
    const struct http_url *url = &settings->url;
    http_write(out, url->path.length > 0 ? "GET " : "GET /");
    http_write_url_part(out, url->path);
    http_write_url_part(out, url->query);
    http_write(out, " HTTP/1.1\r\n");
    if (!has_header(&settings->headers, "host:")) {
        http_write(out, "Host: ");
        http_write_text(out, url->authority);
        http_write(out, "\r\n");
    }
    for (size_t i = 0; i < settings->headers.count; i++) {
        http_write(out, settings->headers.lines[i]);
        http_write(out, "\r\n");
    }
    http_write(out, settings->close ? "Connection: close\r\n\r\n" : "\r\n");
}

static bool build_request(struct target *target, const struct settings *settings)
{
    struct http_writer out = {.data = malloc(REQUEST_LIMIT), .capacity = REQUEST_LIMIT};
    if (!out.data) {
        log_line("out of memory for the request");
        return false;
    }
    write_request(&out, settings);
    target->request = http_written(&out);
    if (out.overflowed)
        log_line("the request is longer than 64 KiB; shorten the URL or the headers");
    return !out.overflowed;
}

/* Reads to the end, since a pipe has no size. Returns 0 or an errno. */
static int read_all(FILE *file, struct http_text *text)
{
    for (size_t capacity = 4096; !feof(file); capacity *= 2) {
        if (capacity > EXPECTED_LIMIT)
            capacity = EXPECTED_LIMIT + 1;
        char *data = realloc((char *)text->data, capacity);
        if (!data)
            return ENOMEM;
        text->data = data;
        text->length += fread(data + text->length, 1, capacity - text->length, file);
        if (ferror(file))
            return errno;
        if (text->length > EXPECTED_LIMIT)
            return EFBIG;
    }
    return 0;
}

static bool read_expected(struct target *target, const char *path)
{
    FILE *file = fopen(path, "rbe");
    int error = file ? read_all(file, &target->expected) : errno;
    if (file)
        fclose(file);
    if (error != 0)
        log_line("cannot read '%s': %s; give --expect a readable file of at most 1 GiB", path,
                 strerror(error));
    return error == 0;
}

bool target_prepare(struct target *target, const struct settings *settings)
{
    *target = (struct target){0};
    return build_request(target, settings) &&
           (!settings->expect_path || read_expected(target, settings->expect_path)) &&
           resolve(target, &settings->url);
}

void target_free(struct target *target)
{
    if (target->addresses)
        freeaddrinfo(target->addresses);
    free((char *)target->request.data);
    free((char *)target->expected.data);
}

void target_name_address(const struct addrinfo *address, char *name, size_t size)
{
    char host[NI_MAXHOST] = "?";
    char port[NI_MAXSERV] = "?";
    getnameinfo(address->ai_addr, address->ai_addrlen, host, sizeof(host), port, sizeof(port),
                NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(name, size, address->ai_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}
