"""How each library builds a program and launches it."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .hosts import REMOTE_SHELL, Layout

# Every other column of figures is a peer's.
FERRITE, RUST, FLOOR = "ferrite", "rust", "floor"
SETTINGS = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1", "OSHMEM_CC": "gcc"}
# Open MPI 4.1 knows only the second.
HEAP_SIZES = ("SHMEM_SYMMETRIC_SIZE", "SHMEM_SYMMETRIC_HEAP_SIZE")


@dataclass(frozen=True)
class Library:
    name: str
    compiler: str
    launcher: Callable[[Layout], list[str]]
    is_ferrite: bool = False
    # The archive of GCC's own coarray library, which runs on one host alone.
    caf_shmem: Path | None = None


def open_mpi_launcher(program: str, layout: Layout) -> list[str]:
    command = [program, "-n", str(layout.pes), "--host", layout.host_list, "--mca", "plm_rsh_agent", REMOTE_SHELL]
    for setting in (*HEAP_SIZES, "SAMPLE_MS"):
        command += ["-x", setting]
    crowded = layout.pes > len(os.sched_getaffinity(0))
    if crowded:
        command += ["--mca", "mpi_yield_when_idle", "1"]
    if crowded or layout.hosts > 1:
        command += ["--bind-to", "none"]
    if layout.hosts > 1:
        # Left alone, UCX would see one machine, and use shared memory between the test hosts.
        command += ["-x", "UCX_TLS=tcp,self" + (",sm" if layout.pes_per_host > 1 else "")]
    return command


def hydra_launcher(layout: Layout) -> list[str]:
    command = ["mpiexec.hydra", "-n", str(layout.pes), "-hosts", layout.host_list]
    command += ["-launcher", "ssh", "-launcher-exec", REMOTE_SHELL, "-genv", "SHMEM_OFI_PROVIDER", "tcp;ofi_rxm"]
    return command + (["-genv", "UCX_TLS", "tcp,self"] if layout.hosts > 1 else ["-bind-to", "core"])


def openshmem(name: str, prefix: Path) -> Library:
    """The library whose oshcc and oshrun are in PREFIX/bin: Open MPI, Sandia OpenSHMEM or Ferrite."""
    oshcc, oshrun = str(prefix / "bin/oshcc"), str(prefix / "bin/oshrun")
    if (prefix / "bin/oshmem_info").exists():
        return Library(name, oshcc, lambda layout: open_mpi_launcher(oshrun, layout))
    if (prefix / "lib/libsma.so").exists() and not (prefix / "bin/oshinfo").exists():
        return Library(name, oshcc, hydra_launcher)

    def launcher(layout: Layout) -> list[str]:
        return [oshrun, "-n", str(layout.pes), "--hosts", layout.host_list, "--rsh", REMOTE_SHELL]

    return Library(name, oshcc, launcher, is_ferrite=True)


def gcc_coarrays(name: str, prefix: Path) -> Library | None:
    """The gfortran in PREFIX/bin, if its shared-memory coarray library lies under PREFIX/lib. A program forks its images."""
    gfortran, archive = prefix / "bin/gfortran", max(prefix.glob("lib*/**/libcaf_shmem.a"), default=None)
    if not (archive and gfortran.exists()):
        return None
    return Library(name, str(gfortran), lambda layout: ["env", f"GFORTRAN_NUM_IMAGES={layout.pes}"], caf_shmem=archive)


def debian_open_mpi(layout: Layout) -> list[str]:
    # Debian's defaults leave out the component that serves one-sided calls over TCP.
    return open_mpi_launcher("mpiexec.openmpi", layout) + (["--mca", "osc", "pt2pt"] if layout.hosts > 1 else [])


def installed_peers() -> list[Library]:
    """Debian's OpenSHMEM and MPI libraries, where they are installed."""
    known = [
        openshmem("ompi4", Path("/usr")),
        Library("openmpi", "mpicc.openmpi", debian_open_mpi),
        Library("mpich", "mpicc.mpich", hydra_launcher),
    ]
    return [library for library in known if shutil.which(library.compiler) and not library.is_ferrite]
