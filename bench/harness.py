"""What the benchmark runners share: test hosts, timed jobs and the table of leads."""

import os
import shlex
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

HERE = Path(__file__).resolve().parent
HOSTS = str(HERE / "hosts")
LAYOUTS = {"node": (1, 2), "crowded": (1, 8), "net": (2, 1), "cluster": (2, 2)}
ENVIRONMENT = os.environ | {
    # Hosts of this run alone, so that it disturbs no other.
    "TEST_HOSTS": f"shmem-bench{os.getpid()}",
    "SHMEM_SYMMETRIC_SIZE": "256M",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OSHMEM_CC": "gcc",
}

# For each library and case, the nanoseconds of each round.
Times = dict[str, dict[str, list[float]]]


def host_list(layout: str) -> str:
    nodes, per_node = LAYOUTS[layout]
    return ",".join(f"host{i + 1}:{per_node}" for i in range(nodes))


def ferrite(prefix: Path, layout: str) -> list[str]:
    nodes, per_node = LAYOUTS[layout]
    return [str(prefix / "bin/oshrun"), "-n", str(nodes * per_node), "--hosts", host_list(layout), "--rsh", HOSTS]


@contextmanager
def test_hosts(layout: str) -> Iterator[None]:
    # A plain termination would skip the clean-up below.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        subprocess.run([HOSTS, "up", str(LAYOUTS[layout][0])], env=ENVIRONMENT, check=True)
        yield
    finally:
        subprocess.run([HOSTS, "down"], env=ENVIRONMENT, check=True)


def run_once(command: list[str], limit: float) -> dict[str, float]:
    """The figures that a run printed before it ended, failed or ran out of time."""
    with tempfile.TemporaryFile("w+") as output:
        job = subprocess.Popen(
            [HOSTS, "host1", "exec " + shlex.join(command)],
            env=ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            job.wait(limit)
        except subprocess.TimeoutExpired:
            os.killpg(job.pid, signal.SIGKILL)
            job.wait()
        subprocess.run([HOSTS, "clear"], env=ENVIRONMENT, check=True)
        output.seek(0)
        lines = output.read().splitlines()
    if job.returncode:
        said = next((line for line in lines if "\t" not in line and line.strip("- ")), "")
        print(f"{Path(command[0]).name} ended with status {job.returncode}: {said}", file=sys.stderr)
    rows = (line.split("\t") for line in lines)
    return {row[0]: float(row[1]) for row in rows if len(row) == 2 and row[0]}


def run_rounds(jobs: dict[str, list[str]], rounds: int, limit: float) -> Times:
    """Runs the jobs in turn, so that a change in the machine's speed falls on all of them."""
    times: Times = {name: {} for name in jobs}
    for _ in range(rounds):
        for name, command in jobs.items():
            for case, ns in run_once(command, limit).items():
                times[name].setdefault(case, []).append(ns)
    return times


def report(times: Times, rounds: int, need_mean: float, need_worst: float) -> bool:
    subject, *peers = times
    print(f"{'ns per operation':18}" + "".join(f"{name:>14}" for name in times) + f"{'lead':>9}")
    cases = dict.fromkeys(case for figures in times.values() for case in figures)
    leads = {}
    for case in cases:
        median = {name: statistics.median(figures[case]) for name, figures in times.items() if case in figures}
        line = f"{case:18}" + "".join(f"{median[name]:14.1f}" if name in median else f"{'-':>14}" for name in times)
        others = [median[name] for name in peers if name in median]
        if others and subject in median:
            leads[case] = min(others) / median[subject]
            line += f"{leads[case]:9.2f}"
        print(line)
    missed = [case for case in cases if len(times[subject].get(case, [])) < rounds]
    if missed or not cases:
        print(f"{subject} gave no figure for {', '.join(missed) or 'any case'}")
        return False
    if peers and (alone := [case for case in cases if case not in leads]):
        print(f"no peer gave a figure for {', '.join(alone)}")
        return False
    if not leads:
        return need_mean == 0
    mean, worst = statistics.geometric_mean(leads.values()), min(leads, key=leads.__getitem__)
    print(f"lead over {len(leads)} cases: geometric mean {mean:.2f}, worst {leads[worst]:.2f} ({worst})")
    return mean >= need_mean and leads[worst] >= need_worst
