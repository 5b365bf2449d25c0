/* SPDX-License-Identifier: MIT */
/* The server's cache and its versions of files, in a temporary directory. */
#include "check.h"

#include <stdio.h>
#include <unistd.h>

#include "common/clock.h"
#include "httpd/cache.h"

struct fixture {
    char root[32];
    char file[64];
    struct cache cache;
};

static const struct http_text name = {"file", 4};

static struct file_version write_file(const struct fixture *fixture, const char *content)
{
    struct stat status;
    FILE *file = fopen(fixture->file, "we");
    assert_non_null(file);
    fputs(content, file);
    assert_int_equal(fclose(file), 0);
    assert_int_equal(stat(fixture->file, &status), 0);
    return version_of(&status);
}

static int set_up(void **state)
{
    static struct fixture fixture;
    /* /tmp may be of a kind that is not watched, as in a container. */
    fixture = (struct fixture){.root = "/dev/shm/pillion-cache-XXXXXX"};
    *state = &fixture;
    if (!mkdtemp(fixture.root) || !cache_init(&fixture.cache, fixture.root))
        return -1;
    snprintf(fixture.file, sizeof(fixture.file), "%s/file", fixture.root);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    cache_free(&fixture->cache);
    unlink(fixture->file);
    return rmdir(fixture->root);
}

static void the_disk_is_asked_once_a_batch(void **state)
{
    struct fixture *fixture = *state;
    struct cache *cache = &fixture->cache;
    struct file_version version = write_file(fixture, "old");
    cache_add(cache, name, &version, http_text_of("first"), 1);
    assert_text(cache_find(cache, name, 2)->response, "first");

    version = write_file(fixture, "newer");
    assert_non_null(cache_find(cache, name, 2));
    assert_null(cache_find(cache, name, 3));
    cache_add(cache, name, &version, http_text_of("second"), 3);
    assert_text(cache_find(cache, name, 4)->response, "second");

    unlink(fixture->file);
    assert_null(cache_find(cache, name, 5));
}

static void shell(const struct fixture *fixture, const char *commands)
{
    char line[256];
    snprintf(line, sizeof(line), "cd %s && %s", fixture->root, commands);
    assert_int_equal(system(line), 0); /* NOLINT(cert-env33-c): the commands are constants */
}

/* Caches the file and asks for it until it is popular. True if it is then watched. */
static bool make_popular(struct fixture *fixture, struct http_text path, uint64_t *batch)
{
    char disk_path[128];
    struct stat status;
    snprintf(disk_path, sizeof(disk_path), "%s/%s", fixture->root, path.data);
    assert_int_equal(stat(disk_path, &status), 0);
    struct file_version version = version_of(&status);

    cache_clear(&fixture->cache);
    cache_add(&fixture->cache, path, &version, http_text_of("response"), *batch);
    const struct cached_file *file = NULL;
    for (int i = 0; i < 100; i++) {
        file = cache_find(&fixture->cache, path, ++*batch);
        assert_non_null(file);
    }
    return file->checked_in < *batch;
}

static void every_change_to_a_popular_file_shows_at_once(void **state)
{
    static const struct {
        const char *path;
        const char *change;
    } cases[] = {
        {"a/b/file", "echo more >>a/b/file"},
        {"a/b/file", "truncate -s 0 a/b/file"},
        {"a/b/file", "touch -d 2001-01-01 a/b/file"},
        {"a/b/file", "rm a/b/file"},
        {"a/b/file", "mv a/b/file a/b/other"},
        {"a/b/file", "echo new >new && mv new a/b/file"},
        {"a/b/file", "ln a/b/file twin && echo more >>twin"},
        {"a/b/file", "mv a/b a/c"},
        {"a/b/file", "mv a c && cp -r c a"},
        {"link/file", "ln -s a new && mv -T new link"},
    };
    struct fixture *fixture = *state;
    uint64_t batch = 1;
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct http_text path = http_text_of(cases[i].path);
        shell(fixture, "mkdir -p a/b && echo old >a/b/file && ln -s a/b link");
        assert_int_equal(make_popular(fixture, path, &batch), path.data[0] == 'a');
        shell(fixture, cases[i].change);
        assert_null(cache_find(&fixture->cache, path, ++batch));
        shell(fixture, "rm -r ./*");
    }
}

/* Returns how many of the files it then finds, each with its own response. */
static int fill(struct cache *cache, int files, size_t size)
{
    static char response[CACHE_FILE_LIMIT];
    int found = 0;
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < files; i++) {
            snprintf(response, sizeof(response), "%d", i);
            struct http_text path = http_text_of(response);
            const struct cached_file *file = cache_find(cache, path, 1);
            if (pass == 0)
                cache_add(cache, path, &(struct file_version){0},
                          (struct http_text){response, size}, 1);
            if (file)
                assert_string_equal(file->response.data, response);
            found += file != NULL;
        }
    }
    return found;
}

static void it_is_bounded_in_bytes_and_files(void **state)
{
    struct cache *cache = &((struct fixture *)*state)->cache;
    assert_in_range(fill(cache, 1000, CACHE_FILE_LIMIT), 250, CACHE_BYTES / CACHE_FILE_LIMIT);
    cache_clear(cache);
    assert_in_range(fill(cache, 3 * CACHE_SLOTS, 8), CACHE_SLOTS / 2, CACHE_SLOTS);
}

static void a_fresh_file_is_not_settled(void **state)
{
    (void)state;
    struct file_version fine = {.changed = {100, 1}};
    assert_false(version_is_settled(&fine, 100 * SECOND + 19 * MILLISECOND));
    assert_true(version_is_settled(&fine, 100 * SECOND + 21 * MILLISECOND));
    assert_true(version_is_settled(&fine, 50 * SECOND));

    struct file_version coarse = {.changed = {100, 0}};
    assert_false(version_is_settled(&coarse, 102 * SECOND));
    assert_true(version_is_settled(&coarse, 103 * SECOND));
}

static void every_change_gives_another_tag(void **state)
{
    (void)state;
    static const struct file_version versions[] = {
        {0},
        {.inode = 1},
        {.size = 1},
        {.modified = {1, 0}},
        {.modified = {0, 1}},
        {.changed = {1, 0}},
        {.changed = {0, 1}},
    };
    char tags[COUNT(versions)][VERSION_TAG_SIZE];
    for (size_t i = 0; i < COUNT(versions); i++) {
        version_write_tag(&versions[i], tags[i]);
        for (size_t other = 0; other < i; other++) {
            assert_false(version_equals(&versions[i], &versions[other]));
            assert_string_not_equal(tags[i], tags[other]);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(the_disk_is_asked_once_a_batch, set_up, tear_down),
        cmocka_unit_test_setup_teardown(every_change_to_a_popular_file_shows_at_once, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(it_is_bounded_in_bytes_and_files, set_up, tear_down),
        cmocka_unit_test(a_fresh_file_is_not_settled),
        cmocka_unit_test(every_change_gives_another_tag),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
