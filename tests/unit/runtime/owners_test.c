/* SPDX-License-Identifier: MIT */
#include "runtime/owners.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

enum {
    TABLE_SIZE = 128,
    FLOWS = 4000
};

static struct owners owners;

/* The NIC spreads flows evenly over its first `spread` queues. */
static void set_up(unsigned workers, unsigned first_queue, unsigned queue_count, unsigned spread)
{
    owners = (struct owners){workers, first_queue, queue_count, .rss.table_size = TABLE_SIZE};
    uint64_t noise = 1;
    for (size_t i = 0; i < TOEPLITZ_KEY_SIZE; i++) {
        noise = noise * 6364136223846793005U + 1442695040888963407U;
        owners.rss.key[i] = (uint8_t)(noise >> 56);
        owners.key.words[i % (sizeof(owners.key) / sizeof(uint64_t))] = noise;
    }
    for (unsigned i = 0; i < TABLE_SIZE; i++)
        owners.rss.table[i] = (uint16_t)(i % spread);
    owners_follow_rss(&owners);
}

static struct flow flow_of(unsigned number)
{
    return (struct flow){.local = ip_from_v4((const uint8_t[]){198, 18, 0, 1}),
                         .remote = ip_from_v4((const uint8_t[]){198, 18, 0, 2}),
                         .local_port = (uint16_t)(32768 + number),
                         .remote_port = 80};
}

static unsigned queue_of(const struct flow *flow)
{
    return owners.rss.table[toeplitz_hash(owners.rss.key, flow) % TABLE_SIZE];
}

/* Otherwise it would find no port for an outgoing connection. */
static void assert_every_worker_has_direct_flows(void)
{
    for (unsigned worker = 0; worker < owners.workers; worker++) {
        unsigned direct = 0;
        for (unsigned i = 0; i < FLOWS; i++) {
            struct flow flow = flow_of(i);
            bool is_direct = owners_is_direct(&owners, &flow, worker);
            assert_true(!is_direct || owners_find(&owners, &flow) == worker);
            direct += is_direct;
        }
        assert_true(direct > FLOWS / 16);
    }
}

static void a_flow_in_the_range_belongs_to_the_worker_of_its_queue(void **state)
{
    (void)state;
    static const unsigned worker_of_queue[] = {[3] = 0, [4] = 1, [5] = 0};
    unsigned outside[2] = {0};
    set_up(2, 3, 3, 8);
    for (unsigned i = 0; i < FLOWS; i++) {
        struct flow flow = flow_of(i);
        unsigned queue = queue_of(&flow);
        unsigned owner = owners_find(&owners, &flow);
        bool in_range = queue >= 3 && queue <= 5;
        assert_in_range(owner, 0, 1);
        assert_int_equal(owners_is_direct(&owners, &flow, owner), in_range);
        if (in_range)
            assert_int_equal(owner, worker_of_queue[queue]);
        else
            outside[owner]++;
    }
    assert_true(outside[0] > FLOWS / 4 && outside[1] > FLOWS / 4);
    assert_every_worker_has_direct_flows();
}

static void a_lone_worker_owns_all_but_prefers_its_own_queue(void **state)
{
    (void)state;
    set_up(1, 2, 1, 4);
    for (unsigned i = 0; i < FLOWS; i++) {
        struct flow flow = flow_of(i);
        assert_int_equal(owners_find(&owners, &flow), 0);
        assert_int_equal(owners_is_direct(&owners, &flow, 0), queue_of(&flow) == 2);
    }
}

static void a_table_that_leaves_a_worker_out_is_not_followed(void **state)
{
    (void)state;
    static const unsigned shapes[][4] = {{4, 0, 4, 2}, {2, 2, 2, 2}, {4, 0, 2, 2}, {1, 3, 1, 2}};
    for (size_t i = 0; i < sizeof(shapes) / sizeof(*shapes); i++) {
        set_up(shapes[i][0], shapes[i][1], shapes[i][2], shapes[i][3]);
        assert_false(owners.follows_rss);
        assert_every_worker_has_direct_flows();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_flow_in_the_range_belongs_to_the_worker_of_its_queue),
        cmocka_unit_test(a_lone_worker_owns_all_but_prefers_its_own_queue),
        cmocka_unit_test(a_table_that_leaves_a_worker_out_is_not_followed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
