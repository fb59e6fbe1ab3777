"""Layouts, and the test hosts that they run on."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

BENCH = Path(__file__).resolve().parent.parent
REPOSITORY = BENCH.parent
REMOTE_SHELL = str(BENCH / "hosts")


@dataclass(frozen=True)
class Layout:
    name: str
    hosts: int
    pes_per_host: int

    @property
    def pes(self) -> int:
        return self.hosts * self.pes_per_host

    @property
    def host_list(self) -> str:
        return ",".join(f"host{i + 1}:{self.pes_per_host}" for i in range(self.hosts))


NODE, CROWDED = Layout("node", 1, 2), Layout("crowded", 1, 8)
NET, CLUSTER = Layout("net", 2, 1), Layout("cluster", 2, 2)
LAYOUTS = {layout.name: layout for layout in (NODE, CROWDED, NET, CLUSTER)}


@dataclass(frozen=True)
class Hosts:
    """Network namespaces of this run alone, so that it disturbs no other."""

    environment: dict[str, str]

    def control(self, *words: str) -> None:
        subprocess.run([REMOTE_SHELL, *words], env=self.environment, check=True)

    def start(self, script: str) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            [REMOTE_SHELL, "host1", script],
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            start_new_session=True,
        )


@contextmanager
def test_hosts(layout: Layout, settings: dict[str, str]) -> Iterator[Hosts]:
    # Launchers that are killed leave files, so they get a folder of their own.
    with tempfile.TemporaryDirectory() as folder:
        hosts = Hosts(os.environ | settings | {"TEST_HOSTS": f"shmem-bench{os.getpid()}", "TMPDIR": folder})
        try:
            hosts.control("up", str(layout.hosts))
            yield hosts
        finally:
            hosts.control("down")
