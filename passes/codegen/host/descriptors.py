"""What a module gains besides host code: PTX, twins, and the descriptors of GPUJIT.h."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from llvmlite import binding, ir

from passes.codegen import types
from passes.codegen.device.kernel import Kernel, shared_layout, stored_type
from passes.codegen.targets import twin_library
from passes.codegen.targets.nvptx import Compiled
from passes.codegen.targets.twin import twin
from passes.codegen.types import I8, I32, PTR, IrValue
from passes.ir.layout import scalar_bytes
from passes.ir.module import Module
from passes.mapping import looptree
from passes.mapping.looptree import Assign, For, GridBarrier, If, Let
from passes.options import Options
from passes.result import Location

_VERSION = 1
_SYNCHRONIZES, _COOPERATIVE, _SCRATCH_ONLY = 1, 2, 4
_MANAGED, _SAME_BITS, _MAY_QUEUE, _NAMES_USES = 1, 4, 8, 16
_NULL = ir.Constant(PTR, None)


class Additions:
    """New globals and functions, named so as not to clash with those of the host module."""

    def __init__(self, host: Module, options: Options) -> None:
        self.module = ir.Module("additions", ir.Context())
        self.module.triple = host.target.get("triple") or binding.get_default_triple()
        self._host, self._options = host, options
        self._kernels: list[IrValue] = []
        self._regions = 0
        structure = ir.LiteralStructType([I32, I32, PTR, PTR, PTR])
        self._descriptor = types.opaque(
            ir.GlobalVariable(self.module, structure, self._fresh("polly_module"))
        )
        self._descriptor.linkage = "private"

    def _fresh(self, stem: str, numbered: bool = False) -> str:
        names = itertools.chain(
            [] if numbered else [stem], (f"{stem}_{n}" for n in itertools.count())
        )
        return next(
            n for n in names if n not in self.module.globals and not self._host.defines(f"@{n}")
        )

    def _global(self, name: str, value: IrValue, *, is_constant: bool = True) -> IrValue:
        variable = ir.GlobalVariable(self.module, value.type, self._fresh(name))
        variable.linkage, variable.initializer, variable.global_constant = (
            "private",
            value,
            is_constant,
        )
        return types.opaque(variable)

    def _string(self, name: str, text: str) -> IrValue:
        data = bytearray(text.encode() + b"\0")
        return self._global(name, ir.Constant(ir.ArrayType(I8, len(data)), data))

    def _list(self, name: str, values: Sequence[IrValue]) -> IrValue:
        return self._global(name, ir.Constant.literal_array(values)) if values else _NULL

    def add_kernel(
        self, kernel: Kernel, variants: Sequence[Compiled], attributes: str
    ) -> tuple[IrValue, IrValue]:
        """Returns the two arguments of `polly_getKernel`."""
        texts: list[IrValue] = []
        described = []
        for each in variants:
            texts.append(
                self._string(kernel.name + (f"_sm_{each.architecture}" if texts else ""), each.ptx)
            )
            runner = _NULL
            if self._options.emulate:
                runner = types.opaque(twin(self.module, kernel, each.variant, attributes))
            numbers = [I32(each.architecture), I32(shared_layout(each.variant)[1])]
            described.append(ir.Constant.literal_struct([texts[-1], runner, *numbers]))
        name = self._string(f"{kernel.name}_name", kernel.name)
        sizes = [I32(scalar_bytes(stored_type(each))) for each in kernel.arguments]
        lists = [
            self._list(f"{kernel.name}_variants", described),
            self._list(f"{kernel.name}_params", sizes),
        ]
        counts = [I32(len(described)), I32(len(sizes)), I32(_flags(kernel, variants))]
        self._kernels.append(ir.Constant.literal_struct([name, *lists, *counts]))
        return texts[0], name

    def add_region(
        self,
        function: str,
        location: Location | None,
        kernels: int,
        arrays: Sequence[str],
        *,
        same_bits: bool,
        may_queue: bool,
    ) -> IrValue:
        """Describes a region whose kernels were the last to be added, and names its uses."""
        name, place = self._fresh("polly_region", numbered=True), location or Location("", 0, 0)
        strings = [
            self._string(f"{name}_function", "\0".join([function, *arrays])),
            self._string(f"{name}_file", place.file),
        ]
        flags = _MANAGED * self._options.managed_memory | _SAME_BITS * same_bits
        flags |= _MAY_QUEUE * may_queue | _NAMES_USES
        numbers = map(I32, [place.line, place.column, len(self._kernels) - kernels, kernels, flags])
        value = ir.Constant.literal_struct([self._descriptor, *strings, *numbers, _NULL])
        return self._global(name, value, is_constant=False)

    def finish(self) -> str:
        """The text to append to the host module."""
        owner = types.spelled("ptr", "@__dso_handle")
        kernels = self._list("polly_kernels", self._kernels)
        fields = [I32(_VERSION), I32(len(self._kernels)), kernels, owner, _NULL]
        self._descriptor.initializer = ir.Constant.literal_struct(fields)
        lines = (
            []
            if self._host.defines("@__dso_handle")
            else ["@__dso_handle = extern_weak hidden global i8"]
        )
        library = twin_library.definitions(self.module, self._options)
        texts = {f"@{name}": str(each) for name, each in self.module.globals.items()} | library
        lines += [text for symbol, text in texts.items() if not self._host.defines(symbol)]
        return "\n".join(lines)


def _flags(kernel: Kernel, variants: Sequence[Compiled]) -> int:
    nodes = [node for each in variants for node in looptree.walk(each.variant.body)]
    synchronizes = any(
        not isinstance(node, Let | For | If | Assign | looptree.Run) for node in nodes
    )
    is_cooperative = any(isinstance(node, GridBarrier) for node in nodes)
    commits = any(each.base for name, each in kernel.arrays.items() if name in kernel.written)
    flags = _SYNCHRONIZES * synchronizes | _COOPERATIVE * is_cooperative
    return flags if commits else flags | _SCRATCH_ONLY
