"""Machines made of namespaces, each with a real sshd, a management link and a test link.

They share this kernel. So each has processes of its own, and sees plain files in place of the
governors, the interrupts and the NUMA nodes. None sees the build.
"""

import ctypes
import json
import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

from pillion_lab.host import Interface
from pillion_lab.namespace import NAMESPACE_DIRECTORY, NamespaceHost, ip
from pillion_lab.veth import addresses_script, namespace_settings
from pillion_lab.workspace import open_workspace

COMMANDS = ("ssh", "sshd", "sudo", "ethtool", "nft", "ping", "ab", "nping")
PATIENCE = 60
CORES = sorted(os.sched_getaffinity(0))[:2]
ANY_CORE = ",".join(map(str, CORES))
NAMES = ("dut", "near", "far")

_BOOT = """
    cd "$1"
    mount --bind run /run
    for file in passwd sudoers; do mount --bind $file /etc/$file; done
    for cpu in cpu*; do mount --bind $cpu /sys/devices/system/cpu/$cpu; done
    mount --bind node /sys/devices/system/node
    mount --bind irq /proc/irq
    mount --bind interrupts /proc/interrupts
    mount -t tmpfs tmpfs "$2"
    ./irqbalance 3600 &
    exec "$3" -D -e -f "$1/sshd_config"
"""
_SSHD = """
    HostKey {keys}/host
    AuthorizedKeysFile /run/authorized_keys
    PidFile /run/sshd.pid
    AuthenticationMethods publickey
    StrictModes no
    UsePAM no
"""
_SSH = """
    User root
    IdentityFile {keys}/user
    IdentityAgent none
    UserKnownHostsFile {keys}/known
    KexAlgorithms curve25519-sha256
"""
_COUNT_STRAYS = """
    table ip lab {
        chain strays {
            type filter hook prerouting priority 0
            iifname management ip daddr != { 198.18.9.254, 224.0.0.0/4 } counter
        }
    }
"""
_PASSWD = """root:*:0:0::/run:/bin/sh
sudoer:*:1001:1001::/run:/bin/sh
nobody:*:1002:1002::/run:/bin/sh
sshd:*:65534:65534::/run/sshd:/bin/false
"""
# As i40e names them, beside another port's.
_INTERRUPTS = """           CPU0       CPU1
 50:          0          0  IR-PCI-MSI 1-edge      i40e-0000:5e:00.0:misc
 51:          0          0  IR-PCI-MSI 2-edge      i40e-test0-TxRx-0
 52:          0          0  IR-PCI-MSI 3-edge      i40e-test0-TxRx-1
 53:          0          0  IR-PCI-MSI 4-edge      i40e-test01-TxRx-0
"""


def _toml(value):
    if isinstance(value, dict):
        pairs = (f"{key} = {_toml(each)}" for key, each in value.items() if each is not None)
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value)


class Box(NamespaceHost):
    """One machine, seen from behind the lab's back."""

    def __init__(self, workspace, name, home):
        number = NAMES.index(name) + 1
        interface = Interface(
            "test0", f"02:00:00:00:00:0{number}", f"198.18.0.{number}", f"fd00::{number}"
        )
        super().__init__(workspace.add_namespace(name), interface, workspace.directory)
        self.management = f"198.18.9.{number}"
        self.home = home / name

    def cable(self, lab):
        settings = namespace_settings(forwarding=True)
        ip("netns", "exec", self.namespace, "sh", "-e", script=settings)
        queues = "numrxqueues 4 numtxqueues 4"
        script = f"""
            link add m-{self.name} up master management type veth peer mgmt0 netns {self.namespace}
            link add t-{self.name} up master test numrxqueues 4 numtxqueues 1 \
                type veth peer test0 {queues} \
                address {self.interface.mac} netns {self.namespace}
        """
        ip("-netns", lab.namespace, "-batch", "-", script=script)
        # As a cable would: take XDP_TX, and leave tags in the frame.
        lab.run(["ethtool", "--offload", f"t-{self.name}", "gro", "on", "txvlan", "off"])
        # One of a group, which a careless restoration would turn on with the rest.
        self.run(["ethtool", "--offload", "test0", "tx-tcp-ecn-segmentation", "off"])
        script, top = "link set mgmt0 up\n", "mgmt0"
        if self.name == "dut":
            script += "link add br0 up type bridge\nlink set mgmt0 master br0\n"
            script, top = script + "link add top0 up link br0 type macvlan\n", "top0"
        script += f"address add {self.management}/24 dev {top}\n"
        script += "route add default via 198.18.9.254\n"
        ip(
            "-netns",
            self.namespace,
            "-batch",
            "-",
            script=script + addresses_script(self.interface),
        )

    def boot(self, keys, build):
        files = {
            "passwd": _PASSWD,
            "sudoers": "Defaults !fqdn\nsudoer ALL=(ALL) NOPASSWD: ALL\n",
            "sshd_config": _SSHD.format(keys=keys),
            "run/authorized_keys": (keys / "user.pub").read_text(),
            "interrupts": _INTERRUPTS,
            **{f"irq/{number}/smp_affinity_list": f"{ANY_CORE}\n" for number in range(50, 54)},
        }
        for node, core in enumerate(CORES):
            files[f"node/node{node}/cpulist"] = f"{core}\n"
            files[f"cpu{core}/topology/core_id"] = "0\n"
            files[f"cpu{core}/topology/thread_siblings_list"] = f"{ANY_CORE}\n"
            files[f"cpu{core}/cpufreq/scaling_governor"] = "powersave\n"
            files[f"cpu{core}/cpufreq/scaling_available_governors"] = "performance powersave\n"
        for name, text in files.items():
            (self.home / name).parent.mkdir(parents=True, exist_ok=True)
            (self.home / name).write_text(text)
        for directory in ("run/sshd", "tmp"):
            (self.home / directory).mkdir(0o755)
        shutil.copy("/bin/sleep", self.home / "irqbalance")
        private = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
        boot = ["sh", "-ec", _BOOT, "sh", self.home, build, shutil.which("sshd")]
        return self.start([*private, *boot])

    def running(self):
        """The id, name and state of each process but sshd's."""
        for pid in ip("netns", "pids", self.namespace).split():
            try:
                name, _, rest = (
                    Path(f"/proc/{pid}/stat").read_text().partition("(")[2].rpartition(") ")
                )
            except OSError:
                continue
            if not name.startswith(("sshd", "unshare")):
                yield int(pid), name, "stopped" if rest[0] == "T" else "running"

    def pid_of(self, program):
        return next((pid for pid, name, _ in self.running() if name == program), None)

    @contextmanager
    def lacking(self, program):
        """A file that cannot be executed covers it, for this machine alone."""
        inside = ["nsenter", "--target", self.pid_of("irqbalance"), "--mount", "--pid"]
        self.run([*inside, "mount", "--bind", self.home / "passwd", program])
        try:
            yield
        finally:
            self.run([*inside, "umount", program])

    def tunables(self):
        return sorted(
            [*self.home.glob("cpu*/cpufreq/scaling_governor"), *self.home.glob("irq/*/*")]
        )

    def times_of_tuning(self):
        """They show even a change that was undone."""
        return [path.stat().st_mtime_ns for path in self.tunables()]

    def condition(self):
        """All that a lab might leave changed."""
        script = """
            ip -4 route; ip -6 route show root fc00::/7; ip neighbour show nud permanent
            ip link show test0 | grep -o xdp; ethtool -l test0; ethtool -k test0
        """
        return {
            "network": self.run(["sh", "-c", script]).stdout.splitlines(),
            "processes": sorted(self.running()),
            "files": [*self.home.glob("tmp/*"), *self.home.glob("run/pillion-hardware")],
            **{str(path.relative_to(self.home)): path.read_text() for path in self.tunables()},
        }


class Rack:
    def __init__(self, workspace, home, build):
        self.home = home
        self.lab = NamespaceHost(workspace.add_namespace("lab"), None, workspace.directory)
        script = """
            link add management up type bridge
            link add test up type bridge mcast_snooping 0
            address add 198.18.9.254/24 dev management
            link set lo up
        """
        ip("-netns", self.lab.namespace, "-batch", "-", script=script)
        ip("netns", "exec", self.lab.namespace, "nft", "--file", "-", script=_COUNT_STRAYS)
        for key in ("host", "user"):
            self.lab.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / key])
        (home / "known").write_text(f"198.18.9.* {(home / 'host.pub').read_text()}")
        (home / "ssh_config").write_text(_SSH.format(keys=home))
        self.dut, self.near, self.far = self.boxes = [Box(workspace, name, home) for name in NAMES]
        for box in self.boxes:
            box.cable(self.lab)
        for sshd in [box.boot(home, build) for box in self.boxes]:
            sshd.wait_for_line("Server listening on 0.0.0.0", PATIENCE)

    def condition(self):
        strays = self.lab.run(["nft", "list", "ruleset"]).stdout
        return {box.name: box.condition() for box in self.boxes} | {"sent elsewhere": strays}

    def inventory(self, *, dut=(), near=(), far=(), run=(), **top):
        """A right one, with these keys changed. None removes a key, or a generator."""

        def member(box, changes, **keys):
            return {
                "ssh": box.management,
                "ssh_config": "ssh_config",
                "directory": str(box.home / "tmp"),
                "interface": "test0",
                "ipv4": box.address(4),
                "ipv6": box.address(6),
                "cores": CORES[-1:],
                **keys,
                **dict(changes),
            }

        tuning = {
            "governor": "performance",
            "stop_irqbalance": True,
            "pin_interrupts": True,
            "features": {"tcp-segmentation-offload": False, "rx-vlan-offload": False},
        }
        generators = [
            member(box, changes, name=box.name, tools=tools)
            for box, changes, tools in (
                (self.near, near, ["ab", "nping"]),
                (self.far, far, ["pillion-load", "pillion-flood"]),
            )
            if changes is not None
        ]
        document = {
            "version": 1,
            "name": "rack",
            "spoofed": ["198.19.0.0/16"],
            "dut": member(self.dut, dut, driver="veth", cores=CORES, queues=2, tuning=tuning),
            "generators": generators,
            "run": {"seconds": 0.3, "connections": 4, "flood_rate": 500, **dict(run)},
            **top,
        }
        path = self.home / "inventory.toml"
        path.write_text("".join(f"{key} = {_toml(value)}\n" for key, value in document.items()))
        return path

    @contextmanager
    def tunnel_to(self, box):
        """Yields the keys to log in through VXLAN on the test link, which no route shows."""
        own = "198.18.0.254"
        self.lab.run(["ip", "address", "add", f"{own}/24", "dev", "test"])
        for number, (host, remote) in enumerate([(box, own), (self.lab, box.address(4))], 1):
            script = f"""
                link add tunnel up mtu 1400 type vxlan id 1 remote {remote} dstport 4789
                address add 198.18.8.{number}/24 dev tunnel
            """
            ip("-netns", host.namespace, "-batch", "-", script=script)
        try:
            yield {"ssh": "198.18.8.1", "ssh_options": {"HostKeyAlias": box.management}}
        finally:
            for host in (box, self.lab):
                host.run(["ip", "link", "delete", "tunnel"])
            self.lab.run(["ip", "address", "delete", f"{own}/24", "dev", "test"])

    def start_lab(self, *arguments):
        env = {"PYTHONPATH": os.pathsep.join(sys.path), "TMPDIR": str(self.home)}
        return self.lab.start([sys.executable, "-m", "pillion_lab", *arguments], env=env)

    @contextmanager
    def as_the_lab(self):
        """This thread, and those that it starts, are on the management network meanwhile."""

        def enter(namespace):
            assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0

        with (
            Path("/proc/thread-self/ns/net").open("rb") as own,
            (NAMESPACE_DIRECTORY / self.lab.namespace).open("rb") as lab,
        ):
            enter(lab)
            try:
                yield
            finally:
                enter(own)


@contextmanager
def open_rack(home, build):
    with open_workspace() as workspace:
        yield Rack(workspace, home, build)
