/* SPDX-License-Identifier: MIT */
#include "httpd/responder.h"

#include <errno.h>
#include <unistd.h>

#include "common/clock.h"
#include "http/response.h"
#include "http/url.h"
#include "httpd/primes.h"
#include "httpd/root.h"

enum {
    READ_ATTEMPTS = 4
};

static const char index_name[] = "index.html";

/* One request on its way to a reply. */
struct exchange {
    struct responder *responder;
    const struct http_request *request;
    struct reply *reply;
    struct http_writer out;
    struct http_text path; /* decoded, and terminated */
    bool wants_index;
};

bool responder_init(struct responder *responder, const char *root, uint32_t primes_below)
{
    responder->root = root;
    responder->primes_below = primes_below;
    return cache_init(&responder->cache, root);
}

void responder_free(struct responder *responder)
{
    cache_free(&responder->cache);
}

void responder_start_batch(struct responder *responder, int64_t now)
{
    responder->batch++;
    if (now < responder->second_ends)
        return;
    int64_t real_time = clock_read(CLOCK_REALTIME);
    responder->second = real_time / SECOND;
    responder->second_ends = now + SECOND - real_time % SECOND;
    http_write_date(&(struct http_writer){.data = responder->date, .capacity = HTTP_DATE_LENGTH},
                    responder->second);
    cache_clear(&responder->cache);
}

static void start_head(struct exchange *exchange, unsigned status)
{
    exchange->reply->status = status;
    exchange->out.length = 0;
    reply_write_start(&exchange->out, status,
                      (struct http_text){exchange->responder->date, HTTP_DATE_LENGTH});
}

/* Whether end_head would write more than the empty line. */
static bool has_own_fields(const struct exchange *exchange)
{
    return exchange->responder->primes_below > 0 || exchange->reply->ending != ENDING_NONE ||
           exchange->request->head.minor == 0;
}

static void end_head(struct exchange *exchange)
{
    uint32_t primes_below = exchange->responder->primes_below;
    if (primes_below > 0)
        reply_write_number(&exchange->out, "X-Primes", count_primes_below(primes_below));
    if (exchange->reply->ending != ENDING_NONE)
        http_write(&exchange->out, "Connection: close\r\n");
    else if (exchange->request->head.minor == 0)
        http_write(&exchange->out, "Connection: keep-alive\r\n"); /* RFC 9112 §C.2.2 */
    http_write(&exchange->out, "\r\n");
}

static void end_with_content(struct exchange *exchange, struct http_text content)
{
    end_head(exchange);
    if (exchange->request->method != HTTP_HEAD)
        http_write_text(&exchange->out, content);
    exchange->reply->bytes = http_written(&exchange->out);
}

/* The page is plain text, and quotes nothing from the request. */
static void end_with_page(struct exchange *exchange, const char *detail)
{
    char text[256];
    struct http_writer page = {.data = text, .capacity = sizeof(text)};
    http_write_number(&page, exchange->reply->status);
    http_write(&page, " ");
    http_write(&page, http_reason(exchange->reply->status));
    if (detail) {
        http_write(&page, ": ");
        http_write(&page, detail);
    }
    http_write(&page, "\n");
    reply_write_number(&exchange->out, "Content-Length", page.length);
    http_write(&exchange->out, "Content-Type: text/plain; charset=utf-8\r\n");
    end_with_content(exchange, http_written(&page));
}

static void answer_error(struct exchange *exchange, unsigned status, const char *detail)
{
    start_head(exchange, status);
    if (status == 405)
        http_write(&exchange->out, "Allow: GET, HEAD\r\n"); /* RFC 9110 §15.5.6 */
    if (status == 503)
        http_write(&exchange->out, "Retry-After: 1\r\n");
    end_with_page(exchange, detail);
}

static void answer_errno(struct exchange *exchange, int error)
{
    switch (error) {
    case ENOENT:
    case ENOTDIR:
    case ENAMETOOLONG:
    case ELOOP:
    case EXDEV:
        answer_error(exchange, 404, NULL);
        break;
    case EACCES:
    case EPERM:
    case ENXIO:
    case ENODEV:
        answer_error(exchange, 403, NULL);
        break;
    case EMFILE:
    case ENFILE:
    case ENOMEM:
    case EAGAIN:
        answer_error(exchange, 503, strerrordesc_np(error));
        break;
    default:
        answer_error(exchange, 500, strerrordesc_np(error));
    }
}

/* The content is in memory, or NULL for the reply to take it from its file. */
static void answer_document(struct exchange *exchange, const struct file_version *version,
                            const char *content)
{
    int64_t now = exchange->responder->second;
    struct http_range range = {0, version->size};
    struct document document;
    document_init(&document, exchange->path, version, now);
    unsigned status = http_evaluate(exchange->request, &document.resource, now, &range);
    start_head(exchange, status);
    reply_write_document(&exchange->out, status, &document, range);

    if (status >= 400) {
        end_with_page(exchange, NULL);
    } else if (status == 304 || exchange->request->method == HTTP_HEAD) {
        end_with_content(exchange, http_text_of(""));
    } else if (content) {
        end_with_content(exchange, (struct http_text){content + range.first, range.length});
    } else {
        end_with_content(exchange, http_text_of(""));
        exchange->reply->file.range = range;
        exchange->reply->file.version = *version;
    }
}

static void answer_cached(struct exchange *exchange, const struct cached_file *file)
{
    size_t head_length = file->response.length - file->version.size;
    struct http_text content = http_text_after(file->response, head_length);
    counter_add(&exchange->responder->cache_hits, 1);
    if (exchange->request->head.seen & HTTP_SEEN_CONDITION) {
        answer_document(exchange, &file->version, content.data);
        return;
    }
    exchange->reply->status = 200;
    if (exchange->request->method == HTTP_GET && !has_own_fields(exchange)) {
        exchange->reply->bytes = file->response;
        return;
    }
    http_write_text(&exchange->out, http_text_at_most(file->response, head_length - 2));
    end_with_content(exchange, content);
}

static void remember(struct exchange *exchange, const struct file_version *version,
                     struct http_text content)
{
    struct responder *responder = exchange->responder;
    struct document document;
    document_init(&document, exchange->path, version, responder->second);
    start_head(exchange, 200);
    reply_write_document(&exchange->out, 200, &document, (struct http_range){0, version->size});
    http_write(&exchange->out, "\r\n");
    http_write_text(&exchange->out, content);
    cache_add(&responder->cache, exchange->path, version, http_written(&exchange->out),
              responder->batch);
}

/* True if it read exactly the version given. */
static bool read_whole(int descriptor, const struct file_version *version, char *content)
{
    struct stat status;
    if (pread(descriptor, content, version->size, 0) != (ssize_t)version->size ||
        fstat(descriptor, &status) != 0)
        return false;
    struct file_version current = version_of(&status);
    return version_has_same_content(&current, version);
}

/* False, with nothing answered, if the file changed while it was read. */
static bool answer_small_file(struct exchange *exchange, int descriptor,
                              const struct file_version *version)
{
    char content[CACHE_FILE_LIMIT];
    bool is_settled = version_is_settled(version, clock_read(CLOCK_REALTIME));
    if (!read_whole(descriptor, version, content))
        return false;
    if (is_settled)
        remember(exchange, version, (struct http_text){content, version->size});
    answer_document(exchange, version, content);
    return true;
}

static void answer_directory(struct exchange *exchange)
{
    if (exchange->wants_index) {
        answer_error(exchange, 404, NULL);
        return;
    }
    start_head(exchange, 301);
    reply_write_location(&exchange->out, exchange->path, exchange->request->query);
    end_with_page(exchange, NULL);
}

/* False, with nothing answered, if it is worth another attempt. */
static bool answer_open_file(struct exchange *exchange, int descriptor)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return false;
    struct file_version version = version_of(&status);
    if (S_ISDIR(status.st_mode))
        answer_directory(exchange);
    else if (!S_ISREG(status.st_mode))
        answer_error(exchange, 403, NULL);
    else if (version.size > CACHE_FILE_LIMIT)
        answer_document(exchange, &version, NULL);
    else
        return answer_small_file(exchange, descriptor, &version);
    return true;
}

/* Out of line, so that a cached answer does not set up its stack frame. */
__attribute__((noinline)) static void answer_from_disk(struct exchange *exchange)
{
    int descriptor = root_open(exchange->responder->root, exchange->path.data);
    if (descriptor < 0) {
        answer_errno(exchange, -descriptor);
        return;
    }
    int attempts = 0;
    while (attempts < READ_ATTEMPTS && !answer_open_file(exchange, descriptor))
        attempts++;
    if (attempts == READ_ATTEMPTS)
        answer_error(exchange, 503, "the file keeps changing, or cannot be read");
    if (exchange->reply->file.range.length > 0)
        exchange->reply->file.descriptor = descriptor;
    else
        close(descriptor);
}

static enum http_path_result find_path(struct exchange *exchange)
{
    char *path = exchange->responder->path;
    struct http_writer decoded = {.data = path, .capacity = PATH_MAX - sizeof(index_name)};
    enum http_path_result result = http_decode_path(exchange->request->path, &decoded);
    size_t length = decoded.length;
    exchange->wants_index = length == 0 || path[length - 1] == '/';
    if (exchange->wants_index) {
        memcpy(path + length, index_name, sizeof(index_name));
        length += strlen(index_name);
    }
    path[length] = '\0';
    exchange->path = (struct http_text){path, length};
    return result;
}

static void answer_path(struct exchange *exchange)
{
    struct responder *responder = exchange->responder;
    const struct cached_file *file;
    switch (find_path(exchange)) {
    case HTTP_PATH_VALID:
        file = cache_find(&responder->cache, exchange->path, responder->batch);
        if (file)
            answer_cached(exchange, file);
        else
            answer_from_disk(exchange);
        break;
    case HTTP_PATH_BAD_ESCAPE:
        answer_error(exchange, 400, "the path holds %00, or a % without two hexadecimal digits");
        break;
    case HTTP_PATH_ABOVE_ROOT:
        answer_error(exchange, 400, "the path leads above the root");
        break;
    case HTTP_PATH_TOO_LONG:
        answer_error(exchange, 414, NULL);
        break;
    }
}

static struct exchange begin(struct responder *responder, const struct http_request *request,
                             struct reply *reply, enum ending ending)
{
    reply->ending = ending;
    reply->file.range.length = 0;
    return (struct exchange){
        .responder = responder,
        .request = request,
        .reply = reply,
        .out = {.data = responder->scratch, .capacity = sizeof(responder->scratch)},
    };
}

/* No resource here has a use for a body. It is never read, so it cannot pass for a request. */
static enum ending ending_for(const struct responder *responder, const struct http_request *request)
{
    if (request->head.framing != HTTP_NO_BODY || request->method == HTTP_CONNECT)
        return ENDING_LINGER;
    return request->head.keep_alive && !responder->closing ? ENDING_NONE : ENDING_CLOSE;
}

void responder_answer(struct responder *responder, const struct http_request *request,
                      struct reply *reply)
{
    struct exchange exchange = begin(responder, request, reply, ending_for(responder, request));
    if (request->method == HTTP_GET || request->method == HTTP_HEAD)
        answer_path(&exchange);
    else
        answer_error(&exchange, request->method == HTTP_UNKNOWN_METHOD ? 501 : 405, NULL);
}

void responder_refuse(struct responder *responder, const struct http_request *request,
                      struct reply *reply)
{
    struct exchange exchange = begin(responder, request, reply, ENDING_LINGER);
    answer_error(&exchange, request->refusal, request->head.problem);
}
