"""Why a test cannot move into a guest. With --guest, it is listed as not run."""

import pytest

reads_processes = pytest.mark.veth_only("it looks at processes through the host's /proc")
opens_bpf_objects = pytest.mark.veth_only("it opens BPF programs or maps in the host's kernel")
enters_the_peer = pytest.mark.veth_only("it needs the peer's namespace on the same kernel")
picks_queues = pytest.mark.veth_only("it picks or counts queues as only veth can")
makes_a_veth = pytest.mark.veth_only("it makes a veth testbed of its own")
loses_xdp_tx = pytest.mark.veth_only("it needs a link that loses XDP_TX, as veth does")
