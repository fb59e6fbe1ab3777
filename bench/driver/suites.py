"""The suites, and the programs that run their cases."""

import ctypes
import hashlib
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from .figures import split_case
from .hosts import BENCH, CLUSTER, CROWDED, NET, NODE, REPOSITORY, Layout
from .libraries import FERRITE, FLOOR, RUST, SETTINGS, Library, debian_open_mpi

CASES, BUILT = BENCH / "cases", REPOSITORY / "target/bench"
COLLECTIVES = ("barrier", "sync*", "broadcast*", "*collect*", "alltoall*", "sum*", "scan", "lock", "malloc-free")
# With more PEs than cores, larger buffers would only time the machine's memory.
LARGEST_WHEN_CROWDED = 2 << 20
# Between hosts these would cost a time-out in every run.
HANG_OPEN_MPI = ("ring-test",)
MPIS = ("openmpi", "mpich")


@dataclass(frozen=True)
class Suite:
    name: str
    # A C or coarray program, which every OpenSHMEM library builds unless there are `mpi_peers`.
    source: Path | None
    # For each layout, patterns for the names of the cases that run there.
    layouts: dict[Layout, tuple[str, ...]]
    # For each MPI library, what builds the peer's version: a compiler if not its own, and arguments.
    mpi_peers: dict[str, tuple[str | None, list[str]]] = field(default_factory=dict)
    floor: Path | None = None
    floor_layouts: tuple[Layout, ...] = (NODE, NET)
    # A program of bench/rust with its arguments, and its cases if there is no C program to list them.
    rust: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()
    heap: str = "384M"
    # Environment variables beyond those of every suite.
    settings: dict[str, str] = field(default_factory=dict)
    # How much longer than the usual its samples are.
    patience: int = 1
    # Whether later rounds repeat every case, and not only those that look close or uneven.
    repeats_all: bool = True
    # Whether the driver times the whole job, for a program that does not time itself.
    whole_job: bool = False
    # Whether Ferrite runs it as ARMCI, which Open MPI builds and launches.
    is_armci: bool = False
    # Whether other OpenSHMEM libraries have the routines that it uses.
    has_peers: bool = True

    def runs(self, case: str, layout: Layout) -> bool:
        family, size = split_case(case)
        if layout.pes > 2 and size > LARGEST_WHEN_CROWDED:
            return False
        if layout.hosts > 1 and family in HANG_OPEN_MPI:
            return False
        return any(fnmatchcase(family, pattern) for pattern in self.layouts[layout])


def on_mpi(source: str) -> dict[str, tuple[str | None, list[str]]]:
    return {mpi: (None, ["-DPEER", str(CASES / source)]) for mpi in MPIS}


def on_global_arrays(mpi: str, *armci: str) -> list[str]:
    """The arguments that link the system's Global Arrays with an ARMCI."""
    return [str(CASES / "armci.c"), f"-lga-{mpi}", *armci, f"-lscalapack-{mpi}", "-llapack", "-lblas", "-lgfortran"]


def everywhere(*when_crowded: str) -> dict[Layout, tuple[str, ...]]:
    return {NODE: ("*",), NET: ("*",), CROWDED: when_crowded, CLUSTER: when_crowded}


PAIRS: dict[Layout, tuple[str, ...]] = {NODE: ("*",), NET: ("*",)}
# The C file times the cases.
COARRAYS = ["-fcoarray=lib", str(CASES / "coarrays.f90"), str(CASES / "coarrays.c")]
ON_ARMCI_MPI: dict[str, tuple[str | None, list[str]]] = {
    mpi: (None, on_global_arrays(mpi, f"-larmci-{mpi}")) for mpi in MPIS
}
SUITES = {
    suite.name: suite
    for suite in (
        Suite("yardstick", BENCH / "yardstick.c", everywhere(*COLLECTIVES), rust=("cases", "yardstick"), patience=2),
        Suite(
            "old-kernel",
            BENCH / "yardstick.c",
            {NODE: ("*",)},
            settings={"SHMEM_HUGE_PAGES": "advise"},
            patience=2,
        ),
        Suite(
            "features",
            CASES / "features.c",
            everywhere(*COLLECTIVES, "team-split", "shared-counter", "ring-*"),
            floor=CASES / "floor.c",
            rust=("cases", "features"),
            heap="1G",
            repeats_all=False,
        ),
        Suite("used", CASES / "used.c", {NODE: ("*",), CROWDED: COLLECTIVES}, floor=CASES / "used_floor.c"),
        Suite("threads", CASES / "threads.c", PAIRS, rust=("cases", "threads"), repeats_all=False),
        Suite(
            "kernels",
            CASES / "kernels.c",
            everywhere("*"),
            floor=CASES / "kernels_floor.c",
            floor_layouts=(NODE,),
            patience=3,
        ),
        Suite("private", CASES / "private.c", PAIRS, on_mpi("private.c"), rust=("cases", "private"), repeats_all=False),
        Suite("armci", CASES / "armci.c", PAIRS, ON_ARMCI_MPI, repeats_all=False, is_armci=True),
        Suite(
            "coarrays",
            CASES / "coarrays.f90",
            PAIRS,
            {"openmpi": ("mpifort.openmpi", [*COARRAYS, "-lcaf_openmpi"])},
            repeats_all=False,
        ),
        Suite("halo", CASES / "halo.c", PAIRS, on_mpi("halo.c"), floor=CASES / "halo_floor.c", rust=("cases", "halo")),
        Suite(
            "channels",
            None,
            PAIRS,
            rust=("channels",),
            cases=("histogram-channel", "histogram-atomics", "gather-channel"),
            repeats_all=False,
        ),
        Suite("irregular", CASES / "irregular.c", PAIRS, patience=3, has_peers=False),
        Suite("startup", CASES / "startup.c", PAIRS, cases=("job",), repeats_all=False, whole_job=True),
    )
}


@dataclass(frozen=True)
class Program:
    """A suite as one library runs it, which gives the figures in `column`."""

    column: str
    library: Library
    path: Path
    cases: list[str]
    arguments: tuple[str, ...] = ()

    def has(self, case: str) -> bool:
        """Whether it lists the case, or sweeps sizes on both sides of it."""
        family, size = split_case(case)
        sizes = [size for name, size in map(split_case, self.cases) if name == family]
        return bool(sizes) and min(sizes) <= size <= max(sizes)


def compile_c(command: list[str]) -> Path | None:
    """Builds a program unless its last build is current. Returns nothing if the compiler fails."""
    sources = b"".join(path.read_bytes() for path in sorted([*CASES.rglob("*.*"), *BENCH.glob("*.c")]))
    # Where a hot loop happens to fall can change its speed by a quarter.
    command = [*command, "-O2", "-falign-loops=64", "-pthread", "-lm"]
    path = BUILT / hashlib.sha256(repr(command).encode() + sources).hexdigest()[:16]
    if not path.exists():
        BUILT.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        if subprocess.run([*command, "-o", draft], cwd=BUILT, env=os.environ | SETTINGS, check=False).returncode:
            return None
        draft.rename(path)
    return path


def as_armci(ferrite: Library) -> tuple[Library, list[str]]:
    """A Ferrite as the ARMCI beneath Global Arrays, and the arguments that build the suite on it."""
    folder = Path(ferrite.compiler).parent.parent / "lib/armci-openmpi/lib"
    library = Library(ferrite.name, "mpicc.openmpi", debian_open_mpi, is_ferrite=True)
    return library, on_global_arrays("openmpi", str(folder / "libarmci.so"), f"-Wl,-rpath,{folder}")


def with_oshcaf(ferrite: Library) -> list[str]:
    # The compiler is named so that each has a build of its own. Without -w, C would warn of the flag for coarrays.
    compiler = f"SHMEM_FC={os.environ.get('SHMEM_FC', 'gfortran')}"
    return ["env", compiler, str(Path(ferrite.compiler).with_name("oshcaf")), "-w", *COARRAYS]


def build_for_ferrite(source: Path, ferrite: Library, arguments: list[str] | None = None) -> Path:
    warnings = ["-Wall", "-Wextra", "-Wno-missing-field-initializers"]
    if "FERRITE_WERROR" in os.environ:
        warnings.append("-Werror")
    command = [ferrite.compiler, *warnings, *(arguments or [str(source)])]
    if source.suffix == ".f90":
        command = with_oshcaf(ferrite)
    return compile_c(command) or sys.exit(f"bench: {source} does not compile")


@cache
def hop_meter() -> Callable[[], int]:
    path = compile_c(["cc", "-shared", "-fPIC", str(CASES / "hop.c")]) or sys.exit("bench: hop.c does not compile")
    hop = ctypes.CDLL(str(path)).hop
    hop.restype = ctypes.c_double
    return lambda: round(hop())


def peer_command(suite: Suite, peer: Library) -> list[str] | None:
    if peer.name in suite.mpi_peers:
        compiler, arguments = suite.mpi_peers[peer.name]
        return [compiler or peer.compiler, "-w", *arguments]
    if suite.name == "coarrays" and peer.caf_shmem:
        return [peer.compiler, "-w", *COARRAYS, str(peer.caf_shmem)]
    if suite.name == "coarrays" and peer.is_ferrite:
        return with_oshcaf(peer)
    if peer.is_ferrite and suite.is_armci:
        library, arguments = as_armci(peer)
        return [library.compiler, "-w", *arguments]
    if peer.is_ferrite or (peer.compiler.endswith("oshcc") and suite.has_peers and not suite.mpi_peers):
        return [peer.compiler, "-w", str(suite.source)]
    return None


def listed(path: Path, *arguments: str) -> list[str]:
    return subprocess.run([path, *arguments, "--list"], capture_output=True, text=True, check=True).stdout.split()


def programs(suite: Suite, ferrite: Library, peers: list[Library], with_rust: bool) -> list[Program]:
    """Builds what runs the suite. The first has every case. A peer that cannot be built is left out."""
    built, cases = [], list(suite.cases)
    if suite.source:
        ours, our_arguments = as_armci(ferrite) if suite.is_armci else (ferrite, None)
        path = build_for_ferrite(suite.source, ours, our_arguments)
        cases = cases or listed(path)
        built.append(Program(FERRITE, ours, path, cases))
        for peer in peers:
            if (command := peer_command(suite, peer)) and (theirs := compile_c(command)):
                can_list = not (peer.name in suite.mpi_peers or peer.caf_shmem or suite.cases)
                library = as_armci(peer)[0] if peer.is_ferrite and suite.is_armci else peer
                built.append(Program(peer.name, library, theirs, listed(theirs) if can_list else cases))
            elif command:
                print(f"bench: going on without {peer.name} in {suite.name}", file=sys.stderr)
    if suite.floor:
        path = build_for_ferrite(suite.floor, ferrite)
        built.append(Program(FLOOR, ferrite, path, listed(path)))
    if suite.rust and with_rust:
        build = ["cargo", "build", "-q", "--release", "--target-dir", "target", "-p", "shmem-bench"]
        subprocess.run(build, cwd=REPOSITORY, check=True)
        path, arguments = REPOSITORY / "target/release" / suite.rust[0], suite.rust[1:]
        families = suite.cases or listed(path, *arguments)
        its_cases = [case for case in cases if split_case(case)[0] in families]
        built.append(Program(RUST, ferrite, path, its_cases, arguments))
    return built
