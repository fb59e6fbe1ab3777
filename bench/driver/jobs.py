"""Runs a program's cases so that one which crashes or hangs costs only itself."""

import math
import re
import select
import shlex
import sys
from collections.abc import Callable, Generator
from dataclasses import dataclass

from .figures import Sample
from .hosts import Hosts, Layout
from .suites import Program, Suite

FIGURE = re.compile(r"(\S+)\t([0-9.]+)")
# Bash's clock is in microseconds. The program prints the number of PEs, to show that all started.
WHOLE_JOB = """began=${{EPOCHREALTIME//[.,]}}; said=$({command}) && ended=${{EPOCHREALTIME//[.,]}} &&
[[ $said == {pes} ]] && printf 'job\\t%d000\\n' $((ended - began))"""


class Failure(Exception):
    """A job crashed or fell silent."""


@dataclass(frozen=True)
class Runner:
    hosts: Hosts
    layout: Layout
    suite: Suite
    # Seconds that a job may go without printing.
    limit: float
    hop: Callable[[], int]

    def lines(self, program: Program, cases: list[str]) -> Generator[str, None, None]:
        """What a job prints. It is killed once the caller has heard enough."""
        command = shlex.join([*program.library.launcher(self.layout), str(program.path), *program.arguments, *cases])
        whole = WHOLE_JOB.format(command=command, pes=self.layout.pes)
        with self.hosts.start(whole if self.suite.whole_job else f"exec {command}") as job:
            assert job.stdout
            try:
                while select.select([job.stdout], [], [], self.limit)[0]:
                    if not (line := job.stdout.readline()):
                        if job.wait():
                            raise Failure(f"status {job.returncode}")
                        return
                    yield line.decode(errors="replace").strip()
                raise Failure(f"silent for {self.limit:g} s")
            finally:
                job.kill()
                self.hosts.control("clear")

    def run(self, program: Program, cases: list[str]) -> dict[str, Sample]:
        """A sample for each case that the program has."""
        samples: dict[str, Sample] = {}
        pending = [case for case in cases if program.has(case)]
        while pending:
            started, said, lines = False, "", self.lines(program, pending)
            try:
                for line in lines:
                    if (figure := FIGURE.fullmatch(line)) and figure[1] in pending:
                        samples[figure[1]] = Sample(float(figure[2]), self.hop())
                        pending.remove(figure[1])
                    if figure or line == "started":
                        started, said = True, ""
                    elif not said:
                        said = line.strip("-")
                    if not pending:
                        lines.close()
                break
            except Failure as failure:
                lost = pending[:1] if started else pending
                what = f"{self.suite.name} on {self.layout.name}, {lost[0] if started else 'at the start'}"
                print(f"bench: {program.column} failed in {what}: {failure}: {said}", file=sys.stderr)
                samples |= dict.fromkeys(lost, Sample(math.nan, 0))
                pending = pending[len(lost) :]
        return samples
