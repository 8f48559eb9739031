"""The part that the whole program plays in one call of a drop-in compiler."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from passes.result import Note

from ...diagnostics import CommandError
from ...flags import Settings
from ..jobs import Job, Plan
from ..unit import Unit
from . import describing, prospects
from .inputs import Inputs
from .record import Record

_APART = "data does not stay on the device between files"


class WholeProgram:
    """Whatever goes wrong here is a warning, and the files are then linked as they are."""

    def __init__(
        self, plan: Plan, units: Mapping[Job, Unit], settings: Settings, warn: Callable[[str], None]
    ) -> None:
        self._settings, self._warn = settings, warn
        self.records: dict[Job, Record] = {}
        """What the objects of these jobs carry."""
        for job, analysed in units.items():
            with self._tolerating(f"the link will not see into '{job.source}'"):
                if found := describing.describe(analysed, settings, plan.version):
                    self.records[job] = found
        self._coming = {Path(job.output).resolve(): each for job, each in self.records.items()}
        self.may_gain = False
        """Whether the call links a program for which it is worth looking further."""
        self.notes: list[Note] = []
        """Those of the link's bitcode files, which have no section in which to carry them."""
        if plan.link and describing.is_wanted(settings):
            with self._tolerating(_APART):
                inputs = Inputs(plan.link, self._coming)
                records = [each.record for each in inputs.objects]
                self.may_gain = prospects.may_gain(records) and inputs.binds_plainly()
                bitcode = (
                    e.description for e in records if "-emit-llvm-bc" in e.description.arguments
                )
                self.notes = [Note.read(note) for each in bitcode for note in each.notes]

    def link(self, job: Job, provide: Callable[[Collection[Path]], bool], scratch: Path) -> bool:
        """Returns whether it has written the output of a link that has the runtime.

        `provide` compiles this call's own objects but for the given ones, and returns its success.
        """
        from . import program

        with self._tolerating(_APART):
            return program.link(Inputs(job, self._coming), job, provide, self._settings, scratch)
        return False

    @contextmanager
    def _tolerating(self, consequence: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self._settings.options.get("verify") or os.environ.get("POLLY_DEBUG"):
                raise
            cause = str(error) if isinstance(error, CommandError) else f"internal error: {error!r}"
            self._warn(f"{consequence}: {cause}")
