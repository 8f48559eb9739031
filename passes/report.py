"""Remarks, kernels and stage dumps, from what the pipeline did."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from passes.codegen.assemble import Generated
from passes.ir.analysis.cfg import Loop
from passes.ir.module import Block, Module
from passes.ir.read import debug
from passes.result import Kernel, Location, Remark
from passes.scop.detect.search import Search
from passes.wording import worded

_TIMED_OUT = "; its analysis reached a limit of CPU time, so a faster machine may decide otherwise"


def _start(module: Module, loop: Loop) -> Location | None:
    return debug.loop_location(module, loop)


def remarks(search: Search[Generated], timed_out: Collection[Block]) -> list[Remark]:
    """One for each outermost loop of a region, and one for each loop that was turned down."""
    module, function = search.module, search.flow.function.name
    found: dict[Loop, Remark] = {}
    for loop, rejection in search.rejected.items():
        culprit = rejection.place if rejection.place and rejection.place.opcode != "phi" else None
        place = debug.location(module, culprit) if culprit else None
        found[loop] = Remark(
            offloaded=False,
            name=rejection.reason.name,
            message=worded(module, f"loop stays on the CPU because {rejection}"),
            function=function,
            location=place or _start(module, loop),
            _start=_start(module, loop) if place else None,
        )
    for each in search.accepted:
        loops, names = each.plan.scop.region.loops, [kernel.name for kernel, _ in each.kernels]
        company = f", in a region of {len(loops)} loop nests" if len(loops) > 1 else ""
        advice = "".join({f"; {text}": 0 for k, _ in each.kernels if (text := k.launch.advice)})
        if causes := ", and ".join(difference.cause for difference in each.differences):
            advice += f"; its last bits may differ from the plain build's, because {causes}"
        for loop in loops:
            found[loop] = Remark(
                offloaded=True,
                name="Offloaded",
                message=f"loop offloaded to the GPU{company} ({', '.join(names)})"
                + worded(module, advice),
                function=function,
                location=_start(module, loop),
            )
    for loop, remark in found.items():
        if loop.header in timed_out:
            found[loop] = replace(remark, message=remark.message + _TIMED_OUT)
    listed = [loop for loop in search.flow.all_loops() if loop in found]
    return [found[loop] for loop in listed if not _repeats(found[loop], loop.parent, found)]


def _repeats(remark: Remark, parent: Loop | None, found: Mapping[Loop, Remark]) -> bool:
    """Whether the loop around was turned down for the very same instruction."""
    return parent is not None and remark.location is not None and found.get(parent) == remark


def kernels(regions: Sequence[Generated]) -> Iterator[Kernel]:
    for region in (*regions, *(each for outer in regions for each in outer.fallbacks)):
        for kernel, variants in region.kernels:
            texts = {f"sm_{each.architecture}": each.ptx for each in variants}
            yield Kernel(
                name=kernel.name,
                function=region.function.name,
                variants=texts,
                _shape=kernel.launch.shape,
            )


class Dumps:
    """The text of the stages that were asked for."""

    def __init__(self, wanted: Collection[str]) -> None:
        self.texts = dict.fromkeys(wanted, "")

    def add(self, stage: str, title: str, value: object) -> None:
        if stage in self.texts:
            self.texts[stage] += f"# {title}\n{value}\n\n"

    def add_generated(self, title: str, generated: Generated) -> None:
        names = ", ".join(kernel.name for kernel, _ in generated.kernels)
        self.add("code", f"code of {title}, which launches {names}", generated.plan)
        for kernel, variants in generated.kernels:
            for each in variants:
                self.add("kernel-ir", f"{kernel.name} for sm_{each.architecture}", each.ir)
                self.add("kernel-asm", f"{kernel.name} for sm_{each.architecture}", each.ptx)
