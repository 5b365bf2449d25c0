/* SPDX-License-Identifier: MIT */
#include <iconv.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "common/clock.h"
#include "pillion/block/duration.h"
#include "pillion/block/feed.h"
#include "pillion/block/prefix_text.h"

#define COUNT(rows) (sizeof(rows) / sizeof(*(rows)))

struct example {
    const char *text;
    const char *expected; /* the entries, each with "~timeout" if any; or part of the complaint */
    const char *column;
};

static struct feed read_bytes(const void *bytes, size_t size, const char *column)
{
    struct feed feed = {.limit = 100000, .column = column};
    struct lines lines;

    lines_adopt(&lines, fmemopen((void *)bytes, size, "r"), "f");
    const bool is_read = feed_read(&feed, &lines);
    assert_int_equal(is_read, feed.rejected == 0);
    lines_close(&lines);
    return feed;
}

static void assert_entries(struct feed feed, const char *expected)
{
    char all[1024] = "", text[PREFIX_TEXT_SIZE];
    FILE *out = fmemopen(all, sizeof(all), "w");

    assert_string_equal(feed.complaints[0], "");
    for (size_t i = 0; i < feed.count; i++) {
        fprintf(out, "%s%s", i ? " " : "", prefix_format(&feed.entries[i].prefix, text));
        if (feed.entries[i].seconds)
            fprintf(out, "~%u", feed.entries[i].seconds);
    }
    fclose(out);
    assert_string_equal(all, expected);
    feed_free(&feed);
}

static void assert_complaint(struct feed feed, const char *expected)
{
    if (!strstr(feed.complaints[0], expected))
        fail_msg("\"%s\" lacks \"%s\"", feed.complaints[0], expected);
    feed_free(&feed);
}

#define BOTH "10.1.0.0/16 fd00::1/128"

static const struct example readable[] = {
    {"", "", NULL},
    {"10.1.0.0/16\nfd00::1", BOTH, NULL},
    {"; a\n# b\n// c\n\n \t\n 10.1.0.0/16 ; SBL1\nFD00:0::1#x\n", BOTH, NULL},
    {"10.1.2.3/16\nfd00::1/127\n", "10.1.0.0/16 fd00::/127", NULL},
    {"10.1.2.3/255.255.0.0\n::ffff:10.2.3.4\n::ffff:a03:0/112",
     "10.1.0.0/16 10.2.3.4/32 10.3.0.0/16", NULL},
    {"0.0.0.0/0\n::/0\n1.2.3.4/0.0.0.0", "0.0.0.0/0 ::/0 0.0.0.0/0", NULL},
    {"10.0.0.1-10.0.0.6 # r", "10.0.0.1/32 10.0.0.2/31 10.0.0.4/31 10.0.0.6/32", NULL},
    {"10.1.0.0 - 10.1.255.255\nfd00::1-fd00::1", BOTH, NULL},
    {"0.0.0.0-255.255.255.255\nffff::-ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff",
     "0.0.0.0/0 ffff::/16", NULL},
    {"\"10.1.0.0/16\",,\n,,\n\xef\xbb\xbf"
     "fd00::1\xc2\xa0\n",
     BOTH, NULL},
    {"IP address\n10.1.0.0/16 # x\nfd00::1\n", BOTH, NULL},

    {"{\"cidr\":\"10.1.0.0\\/16\",\"n\":99999999999999999999}\n "
     "{\"a\":{\"cidr\":1},\"cidr\":\"fd00::1\"}\n{\"records\":2}\n\n",
     BOTH, NULL},
    {"{\"type\":\"metadata\"}\n{\"cidr\":\"10.1.0.0/"
     "16\"}\n{\"type\":\"metadata\"}\n{\"cidr\":\"fd00::1\"}",
     BOTH, NULL},

    {"ip,why\n10.1.0.0/16,a\n,\nip,why\nfd00::1,b\n", BOTH, NULL},
    {"when;why;CIDR\n12:30:45;a,b,c,d;10.1.0.0/16\n;;fd00::1\n; note\n;;\n", BOTH, NULL},
    {"why\tdst_ip\n\t10.1.0.0/16\na b\tfd00::1\n", BOTH, NULL},
    {"\"why\",\"ip\"\n\"a, \"\"b\"\"\n# c\n\",\"10.1.0.0/16\"\n5\" disk, \"fd00::1\" \n", BOTH,
     NULL},
    {"Grund,Adresse\nx,10.1.0.0/16\ny,fd00::1\n", BOTH, NULL},
    {"Export of 25.12.2026\nsep=;\n\nip;why\n10.1.0.0/16;a\nfd00::1;b", BOTH, NULL},
    {"# Firstseen,DstIP,DstPort\n#\n2026-01-01 10:00:00,10.1.0.0/16,443\nx,fd00::1,1\n# END", BOTH,
     NULL},
    {"# IP\tnumber of lists\n10.1.0.0/16\t7\nfd00::1\t6\n", BOTH, NULL},
    {";ip;why\n0;10.1.0.0/16;a\n1;fd00::1;b\n", BOTH, NULL},
    {"reporter,ip\n10.9.9.9,10.1.0.0/16\n10.9.9.9,fd00::1\n", BOTH, NULL},
    {"Start\tEnd\tNetblock\n10.1.0.0\t10.1.255.255\t16\nfd00::1\tfd00::1\t128", BOTH, NULL},
    {"# (1) start\n10.1.0.0\t10.1.255.255\t16\t7\tA, B; C, D, E, F\nfd00::1\tfd00::1\t128\t-", BOTH,
     NULL},
    {"10.1.0.0;10.1.255.255;16;a\nfd00::1;fd00::1;128;b\n", BOTH, NULL},
    {"10.1.0.0  10.1.255.255  16\nfd00::1 fd00::1 128\n", BOTH, NULL},
    {"start,end,ip\nMonday,Friday,10.1.0.0/16\n,,fd00::1\n", BOTH, NULL},
    {"start,end\nfd00::1,\n10.1.0.0,10.1.255.255\n", "fd00::1/128 10.1.0.0/16", NULL},
    {"# Source, licence\n10.1.0.0/16 # a, b\nfd00::1\n", BOTH, NULL},
    {"# network ; record\n10.1.0.0/16 ; a\nfd00::1 # b\n", BOTH, NULL},
    {"network,length\n10.1.0.0,16 # a\nfd00::1,128\n", BOTH, NULL},
    {"ip,netmask\n10.1.2.3,16\nfd00::1,128\n", BOTH, NULL},
    {"Source,Length\n10.1.0.0/16,60\nfd00::1,60\n", BOTH, "source"},
    {"network,netmask\n10.1.0.0,255.255.0.0\nfd00::1,\n", BOTH, NULL},
    {"ip,cidr\n10.1.0.0,/16\nfd00::1,128\n", BOTH, NULL},
    {"ip,prefix_length\n10.2.0.0,\n10.1.0.0,16\n", "10.2.0.0/32 10.1.0.0/16", NULL},
    {"src_ip,dst_ip\n10.9.9.9,10.1.0.0/16\n10.9.9.9,fd00::1\n", BOTH, "DST_IP"},
    {"a,b\n10.9.9.9,10.1.0.0/16\n10.9.9.9,fd00::1\n", BOTH, "2"},
    {"10.1.0.0/16  list=x\nfd00::1\tlist=y\n", BOTH, "1"},
    {"ip,why\n", "", NULL},

    {"create a hash:net family inet hashsize 1024 maxelem 65536\nflush a\nadd a 10.1.0.0/16\n"
     "create b hash:ip family inet6\ncreate c hash:ip,port\nadd b fd00::1 -exist\n",
     BOTH, NULL},
    {"create a hash:ip timeout 600 counters comment\nadd a 10.0.0.1 timeout 59 packets 1 bytes 2 "
     "comment \"nomatch; # timeout 1\"\nadd a 10.0.0.2\nadd a 10.0.0.3 timeout 0\n",
     "10.0.0.1/32~59 10.0.0.2/32~600 10.0.0.3/32", NULL},
    {"create a hash:ip netmask 16\nadd a 10.1.0.0\nadd b fd00::1\n", BOTH, NULL},
};

static const struct example refused[] = {
    {"10.0.0.1\n\n10.0.0.010\n", "f, line 3: '10.0.0.010' has a leading zero", NULL},
    {"::ffff:010.0.0.1", "leading zero", NULL},
    {"10.0.0.0/08", "leading zero", NULL},
    {"10.0.0.1-10.0.0.09", "leading zero", NULL},
    {"10.0.1\n10.0.0.1", "line 1: '10.0.1' does not have the four parts", NULL},
    {"167772161", "not an IP address", NULL},
    {"0x0a.0.0.1", "not an IP address", NULL},
    {"10.0.0.256", "from 0 to 255", NULL},
    {"10.0.0.0/33", "/0 to /32", NULL},
    {"10.0.0.0/-1", "/0 to /32", NULL},
    {"10.0.0.0/", "/0 to /32", NULL},
    {"fd00::/129", "/0 to /128", NULL},
    {"10.0.0.0/0.0.0.255", "netmask", NULL},
    {"::ffff:0:0/96", "all IPv4-mapped", NULL},
    {"fe80::1%eth0", "interface", NULL},
    {"10.0.0.1:80", "port", NULL},
    {"[fd00::1]:80", "port", NULL},
    {"10.0.0.9-10.0.0.1", "ends before it starts", NULL},
    {"10.0.0.1-fd00::1", "one end in IPv4", NULL},
    {"::1-fd00::1", "across", NULL},
    {"10.0.0.0 255.0.0.0", "more than an address", NULL},
    {"10.0.0.1,spam\n10.0.0.2,spam", "line 1: '10.0.0.1,spam' has more than an address", NULL},
    {"not-an-address\n10.0.0.1", "line 1: 'not-an-address' is not an IP address", NULL},
    {"Not found, sorry", "line 1", NULL},
    {"10.0.0.1\nip\n", "line 2", NULL},
    {"10.0.1,a\n10.0.0.1,b", "line 1", NULL},
    {"fd00::g,a\nfd00::1,b", "line 1", NULL},
    {"\x1b[2J\x9b%n", "'\\x1b[2J\\x9b%n'", NULL},
    {"\n<!DOCTYPE html>\n<p>10.0.0.1", "line 2: this is HTML", NULL},
    {"\x1f\x8b\x08", "zcat", NULL},

    {"{\"cidr\":\"10.0.0.1\"}\n{\"cidr\":\"10.0", "line 2: '{\"cidr\":\"10.0' is not one whole",
     NULL},
    {"{\"cidr\":\"10.0.0.1\",\"cidr\":\"10.0.0.2\"}", "distinct keys", NULL},
    {"[{\"cidr\":\"10.0.0.1\"}]", "jq", NULL},
    {"{\"cidr\":7}", "not a string", NULL},
    {"{\"error\":\"rate limit\"}", "has no \"cidr\"", NULL},
    {"{\"cidr\":\"::1\"}\n{\"ip\":\"::2\"}\n{\"cidr\":\"::3\"}", "line 2", NULL},

    {"ip,why\n10.0.1,a\n10.0.0.1,b", "line 2: '10.0.1'", NULL},
    {"ip,why\n10.0.0.01,a", "line 2: '10.0.0.01' has a leading zero", NULL},
    {"why,ip\na,10.0.0.1\nb\n", "line 3: 'b' has nothing", NULL},
    {"ip;why\n10.0.0.1;a\n10.0.0.x;b\n", "line 3", NULL},
    {"why,ip\n\"a\nb\",10.0.0.1\n\"c,10.0.0.2\nd,10.0.0.3\n", "line 4: a quote opens", NULL},
    {"src_ip,dst_ip\n10.0.0.1,10.0.0.2", "several of the columns", NULL},
    {"Source,Length\nfd00::1,60\n", "line 2: 'fd00::1/60' may have a packet's length", NULL},
    {"network,netmask\n10.0.0.0,24.0\n", "line 2: '10.0.0.0/24.0' has a bad netmask", NULL},
    {"start,end\nn/a,10.0.0.9\n", "line 2", NULL},
    {"start,end\n10.0.0.1,n/a\n", "line 2", NULL},
    {"ip,bits\n10.0.0.1,1500\n", "may have a packet's length", NULL},
    {"10.0.0.0\t10.0.0.9\t24\n", "write a range as A-B", NULL},
    {"10.0.0.1,10.0.0.9\n", "write a range as A-B", NULL},
    {"# \"seen\",\"ioc_value\"\n\"today\", \"10.0.0.1:443\"", "'10.0.0.1:443' seems to have a port",
     NULL},
    {"ip,why\n10.0.0.1,a", "--column names none", "address"},

    {"create a hash:ip,port\nadd a 10.0.0.1,tcp:80", "line 2: 'hash:ip,port' matches on", NULL},
    {"create a list:set\nadd a b", "'list:set'", NULL},
    {"create a hash:ip bitmask 255.0.255.0\nadd a 10.0.0.0", "'bitmask'", NULL},
    {"add a 10.0.0.1,udp:53", "matches on", NULL},
    {"add a 10.0.0.0/24 nomatch", "'nomatch' makes an exception", NULL},
    {"add a 10.0.0.1 timeout", "lacks a number", NULL},
    {"add a 10.0.0.1 timeout 99999999999999999999", "lacks a number", NULL},
    {"add a 10.0.0.1 novelty", "'novelty'", NULL},
    {"add a 10.0.0.1\nflush a", "edits a set", NULL},
    {"add a", "cut short", NULL},
};

static void each_form_gives_its_entries(void **state)
{
    (void)state;
    for (const struct example *row = readable; row < readable + COUNT(readable); row++)
        assert_entries(read_bytes(row->text, strlen(row->text), row->column), row->expected);
}

static void each_mistake_is_named(void **state)
{
    (void)state;
    for (const struct example *row = refused; row < refused + COUNT(refused); row++)
        assert_complaint(read_bytes(row->text, strlen(row->text), row->column), row->expected);
    assert_complaint(read_bytes("::1\n::2\0x\n", 10, NULL), "line 2: it has a zero byte");
    assert_complaint(read_bytes("\xff\xfe:\0:\0\n\0:", 9, NULL), "line 2: this is damaged UTF-16");
    assert_complaint(read_bytes("\xff\xfe\n\0\0\xdc:\0", 8, NULL), "line 2: this is damaged");
}

static void lines_are_counted(void **state)
{
    (void)state;
    static const char text[] = "# a\n::1\n\nx\n::2-::4\n1\n2\n3\n4\n5\n6\n::1\n";
    struct feed feed = read_bytes(text, strlen(text), NULL);

    assert_int_equal(feed.taken, 3);
    assert_int_equal(feed.skipped, 2);
    assert_int_equal(feed.rejected, 7);
    assert_int_equal(feed.entries[3].line, 12);
    feed_free(&feed);
}

/* Lines of many lengths, so that each kind of character and line end falls across two reads. */
static void assert_survives(const char *encoding, const char *mark, const char *end)
{
    enum {
        LINES = 20000,
        ROOM = LINES * 256
    };
    char *text = malloc(ROOM), *saved = malloc(ROOM), *in = text, *out = saved;
    size_t size = (size_t)snprintf(text, ROOM, "%s", mark), room = ROOM;

    for (int i = 0; i < LINES; i++)
        size += (size_t)snprintf(text + size, ROOM - size, "10.0.%d.%d #%*s\xf0\x9f\x98\x80%s",
                                 i / 256, i % 256, i % 7, "", i + 1 < LINES ? end : "");
    iconv_t encoder = iconv_open(encoding, "UTF-8");
    assert_int_equal(iconv(encoder, &in, &size, &out, &room), 0);
    iconv_close(encoder);

    struct feed feed = read_bytes(saved, ROOM - room, NULL);
    assert_string_equal(feed.complaints[0], "");
    assert_int_equal(feed.count, LINES);
    for (unsigned i = 0; i < LINES; i++) {
        assert_int_equal(load_be16(feed.entries[i].prefix.address.bytes + 14), i);
        assert_int_equal(feed.entries[i].line, i + 1);
    }
    feed_free(&feed);
    free(text);
    free(saved);
}

static void encodings_and_line_ends_make_no_difference(void **state)
{
    (void)state;
    static const char *const encodings[] = {"UTF-8", "UTF-16LE", "UTF-16BE"};
    static const char *const ends[] = {"\n", "\r\n", "\r"};

    for (const char *const *encoding = encodings; encoding < encodings + COUNT(encodings);
         encoding++) {
        for (const char *const *end = ends; end < ends + COUNT(ends); end++) {
            assert_survives(*encoding, "", *end);
            assert_survives(*encoding, "\xef\xbb\xbf", *end);
        }
    }
    assert_survives("UTF-32LE", "\xef\xbb\xbf", "\r\n");
    assert_survives("UTF-32BE", "\xef\xbb\xbf", "\n");
}

static void limits_are_exact(void **state)
{
    (void)state;
    static char text[LONGEST_LINE + 1];
    struct feed feed = {.limit = 2};

    memset(text, '#', sizeof(text));
    assert_entries(read_bytes(text, LONGEST_LINE, NULL), "");
    assert_complaint(read_bytes(text, LONGEST_LINE + 1, NULL), "longer than 65536");
    assert_null(feed_add(&feed, "::1-::3", 7, 0, 0));
    assert_non_null(feed_add(&feed, "::4", 3, 0, 0));
    feed_free(&feed);
}

static void durations(void **state)
{
    (void)state;
    static const char *const bad[] = {"",    "0",    "-1",  "1h30",  "1s1m", "1m1m", "1M",
                                      "1e3", "0x10", "1 s", "3651d", "s",    ".",    "1.2.3"};

    assert_int_equal(duration_parse("90"), 90 * SECOND);
    assert_int_equal(duration_parse("0.5s"), SECOND / 2);
    assert_int_equal(duration_parse("1.5h"), 5400 * SECOND);
    assert_int_equal(duration_parse("1w2d3h4m5s"), 788645 * SECOND);
    for (const char *const *text = bad; text < bad + COUNT(bad); text++)
        assert_int_equal(duration_parse(*text), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_form_gives_its_entries),
        cmocka_unit_test(each_mistake_is_named),
        cmocka_unit_test(lines_are_counted),
        cmocka_unit_test(encodings_and_line_ends_make_no_difference),
        cmocka_unit_test(limits_are_exact),
        cmocka_unit_test(durations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
