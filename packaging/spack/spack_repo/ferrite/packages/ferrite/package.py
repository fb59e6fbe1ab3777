"""The recipe for Spack 1.0 and later. It builds the Git checkout in which it lies."""

# mypy: disable-error-code="import-not-found,misc"

from pathlib import Path

from spack.package import Prefix, Spec, depends_on, license, variant, version, which
from spack_repo.builtin.build_systems.generic import Package


class Ferrite(Package):
    """OpenSHMEM 1.6, ARMCI and gfortran's coarrays, on shared memory and libfabric."""

    git = Path(__file__).resolve().parents[6].as_uri()

    license("MIT OR Apache-2.0")

    version("main", branch="main")

    variant("armci", default=False, description="Build the ARMCI library for Global Arrays")

    depends_on("c", type="build")
    depends_on("rust@1.95:", type="build")
    depends_on("gmake", type="build")
    depends_on("binutils", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("hwloc@2:")
    depends_on("libfabric@1.17:", type=("link", "run"))
    depends_on("mpi", when="+armci")

    def install(self, spec: Spec, prefix: Prefix) -> None:
        settings = [f"PREFIX={prefix}"]
        if spec.satisfies("+armci"):
            settings.append(f"MPICC={spec['mpi'].mpicc}")
        which("make", required=True)("install", *settings)
