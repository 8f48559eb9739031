"""The course of one call to a drop-in compiler."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from gpujit._machine import find_compiler

from .. import files, remarks
from ..command import guarded
from ..diagnostics import CommandError, report
from . import jobs, linking, processes, request, unit, wrappers
from .jobs import Job, Plan
from .obstacles import obstacle, usable
from .unit import Unit
from .whole import describing, prospects
from .whole.inputs import Inputs
from .whole.record import Record

_SEARCHING = "_POLLY_SEARCHING"
"""Set while we ask compilers about themselves, in case one of them is a link to us."""
_LANGUAGES = ("c", "cpp-output", "c++", "c++-cpp-output", "f95", "f95-cpp-input")
"""The values of `-x` whose loops are offloaded."""
_APART = "data does not stay on the device between files"


@dataclass(frozen=True, kw_only=True)
class Driver:
    name: str
    compiler: str
    first: tuple[str, ...] = ()
    """Arguments that go before the user's."""

    def main(self) -> int:
        return guarded(self.name, self._run)

    def _run(self) -> int:
        given = wrappers.for_flang(sys.argv[1:]) if self.compiler == "flang" else sys.argv[1:]
        asked = request.read([*self.first, *given])
        if _SEARCHING in os.environ:
            raise CommandError(f"the real {self.compiler} must not be {self.name} itself")
        os.environ[_SEARCHING] = "1"
        compiler, arguments = self._find(), asked.arguments
        with processes.scratch_folder() as scratch:
            plan = jobs.plan(compiler, arguments, scratch)
            del os.environ[_SEARCHING]
            call = _Call(self, compiler, asked, plan, scratch)
            units = {} if "-###" in arguments else call.analyse()
            call.describe(units)
            if any(each.ir or _record(each) for each in units.values()) or call.steps_in():
                return call.run_jobs(units)
            if linking.needs_runtime(plan):
                arguments = call.with_runtime()
        if "--help" in arguments or "-help" in arguments:
            files.write("-", f"{self.name} adds these flags:\n{request.PARSER.describe()}\n\n")
        return processes.become(compiler, arguments)

    def _find(self) -> str:
        if found := find_compiler(self.compiler):
            return found
        variable = f"POLLY_{self.compiler.upper()}"
        if chosen := os.environ.get(variable):
            raise CommandError(f"{variable} is '{chosen}', which is not a program")
        raise CommandError(f"needs {usable(self.compiler)} on PATH, or in {variable}")


@dataclass
class _Call:
    driver: Driver
    compiler: str
    asked: request.Request
    plan: Plan
    scratch: Path
    records: dict[Job, Record] = field(default_factory=dict)
    """What the objects of these jobs will carry."""

    def analyse(self) -> dict[Job, Unit]:
        settings = self.asked.settings
        if not settings.enabled or settings.target == "cpu":
            return {}
        ours = [job for job in self.plan.jobs if job.action and job.language in _LANGUAGES]
        obstacles = {job: obstacle(job, self.plan.version) for job in ours}
        for words in dict.fromkeys(filter(None, obstacles.values())):
            self._warn(f"all loops stay on the CPU: offloading does not work {words}")
        ours = [job for job in ours if not obstacles[job]]
        if ours and any(job.source in ("-", "/dev/stdin") for job in self.plan.jobs):
            processes.keep_input()
        # With -save-temps and the like, the preprocessor is a job of its own.
        sources = {job.source for job in ours} - {"-"}
        if any(processes.run_quietly(j.words).returncode for j in self.plan.making(sources)):
            return {}
        units = {job: unit.analyse(job, settings, self.scratch) for job in ours}
        for each in units.values():
            unit.say_remarks(each, settings)
        if settings.remarks_file and units:
            found = (remark for each in units.values() for remark in each.remarks)
            files.write(settings.remarks_file, remarks.as_yaml(found))
        return units

    def describe(self, units: dict[Job, Unit]) -> None:
        for job, analysed in units.items():
            with self._tolerating(f"the link will not see into '{job.source}'"):
                if found := describing.describe(analysed, self.asked.settings, self.plan.version):
                    self.records[job] = found

    def steps_in(self) -> bool:
        """Says whether the objects or the link need us, although no source has kernels."""
        if not (link := self.plan.link) or "-###" in self.asked.arguments:
            return bool(self.records)
        return self._may_gain(link, *self.records.values())

    def _may_gain(self, link: Job, *coming: Record) -> bool:
        if not describing.is_wanted(self.asked.settings):
            return False
        with self._tolerating(_APART):
            found = Inputs(link)
            records = [*coming, *(each.record for each in found.objects)]
            return prospects.may_gain(records) and found.binds_plainly()
        return False

    def _link_whole(self, link: Job) -> bool:
        """Returns whether that has taken the place of the ordinary link."""
        if self._may_gain(link):
            from .whole import program

            full = self._link_with_runtime
            with self._tolerating(_APART):
                return program.link(Inputs(full), full, self.asked.settings, self.scratch)
        return False

    @contextmanager
    def _tolerating(self, consequence: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self.asked.settings.options.get("verify") or os.environ.get("POLLY_DEBUG"):
                raise
            cause = str(error) if isinstance(error, CommandError) else f"internal error: {error!r}"
            self._warn(f"{consequence}: {cause}")

    def run_jobs(self, units: dict[Job, Unit]) -> int:
        """Like the real compiler, goes on after a failure with the jobs that do not need it."""
        arguments = self.asked.arguments
        if any(word.startswith("-MJ") for word in arguments):
            # The compiler's driver writes this file itself, not one of its jobs.
            processes.run_quietly([self.compiler, *arguments])
        sys.stderr.write((self.plan.banner if "-v" in arguments else "") + self.plan.warnings)
        failures: dict[str, int] = {}
        for job in self.plan.jobs:
            inherited = max((failures.get(word, 0) for word in job.words), default=0)
            if status := inherited or self._run_job(job, units.get(job, Unit(job))):
                failures[job.output] = status
                if not inherited and job.output != "-" and Path(job.output).is_file():
                    Path(job.output).unlink()
        return next(iter(failures.values()), 0)

    def _run_job(self, job: Job, analysed: Unit) -> int:
        if job.links and self._link_whole(job):
            return 0
        if job.links and linking.needs_runtime(self.plan):
            job = self._link_with_runtime
        if "-v" in self.asked.arguments:
            print("", shlex.join(job.words), file=sys.stderr)
        sys.stderr.flush()
        if analysed.ir:
            status = unit.finish(analysed, self.plan.version, self.scratch)
        else:
            status = processes.run(job)
        if not status and job in self.records:
            describing.attach(self.records[job], job.output)
        if status and job.links:
            report(self.driver.name, "error", f"linker command failed with exit code {status}")
        elif not status and (record := _record(analysed)):
            with Path(record).open("a", encoding="utf-8") as file:
                file.write(remarks.as_yaml(analysed.remarks))
        return status

    def with_runtime(self) -> list[str]:
        if linking.is_static(self.asked.arguments):
            self._warn("a fully static program cannot load the GPU driver; try -static-gpuruntime")
        return linking.with_runtime(self.asked.arguments, static=self.asked.settings.static_runtime)

    @cached_property
    def _link_with_runtime(self) -> Job:
        """The new plan has the same jobs, but other names for their intermediate files."""
        again = jobs.plan(self.compiler, self.with_runtime(), self.scratch)
        assert again.link
        names = {
            new.output: old.output for new, old in zip(again.jobs, self.plan.jobs, strict=True)
        }
        return Job(tuple(names.get(word, word) for word in again.link.words))

    def _warn(self, message: str) -> None:
        if "-w" not in self.asked.arguments:
            report(self.driver.name, "warning", message)


def _record(analysed: Unit) -> str:
    """The file of `-fsave-optimization-record`, if our remarks belong in it."""
    job = analysed.job
    wanted = analysed.remarks and job.value("-opt-record-format") in ("", "yaml")
    return job.value("-opt-record-file") if wanted else ""
