"""Clients for a device with several queues, and what the server says of each queue."""

from contextlib import ExitStack

from transfers import REQUEST, assert_small_arrives

GUEST_CPUS = 2
PATIENCE = 60  # an emulated NIC's link takes seconds to return, and TCP backs off meanwhile


def connect_many(testbed, stack, count):
    return [
        stack.enter_context(testbed.peer.connect(testbed.dut.address(family), 80, PATIENCE))
        for family in (4, 6) * (count // 2)
    ]


def assert_all_serve(connections):
    for connection in connections:
        connection.sendall(REQUEST)
    for connection in connections:
        assert_small_arrives(connection)


def assert_new_clients_are_served(testbed, count=40):
    with ExitStack() as stack:
        assert_all_serve(connect_many(testbed, stack, count))
