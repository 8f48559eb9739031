"""What a caller can choose about a compilation."""

from __future__ import annotations

from dataclasses import dataclass, fields
from numbers import Integral

from passes.errors import OptionError


@dataclass(frozen=True, kw_only=True)
class Options:
    """The settings of `passes.offload`. Each stands for the `opt-py` flag named beside it."""

    managed_memory: bool = False
    """`-polly-acc-codegen-managed-memory`: kernels take host pointers, and nothing is copied."""

    rewrite_managed_memory: bool = False
    """`-polly-acc-rewrite-managed-memory`: the heap and global arrays move to managed memory."""

    rewrite_allocas: bool = False
    """`-polly-acc-rewrite-allocas`: stack arrays move to managed memory."""

    rewrite_ignore_linkage_for_globals: bool = False
    """`-polly-acc-rewrite-ignore-linkage-for-globals`: external globals move too."""

    min_compute: int | None = None
    """`-polly-acc-mincompute`: offload from this many operations. `None` leaves it to us."""

    process_unprofitable: bool = False
    """`-polly-process-unprofitable`: also generate kernels for nests too small ever to pay."""

    emulate: bool = False
    """`-polly-acc-emulate`: embed each kernel's CPU twin, for `POLLY_DEVICE=emulator`."""

    cuda_version: str | None = None
    """`-polly-acc-cuda-version`: the one target, such as `"sm_80"`. `None` is portable."""

    libdevice: str | None = None
    """`-polly-acc-libdevice`: the path of NVIDIA's math library. `None` searches for it."""

    fastmath: bool = False
    """`-polly-acc-fastmath`: floating-point operations may be reordered and fused."""

    ignore_aliasing: bool = False
    """`-polly-ignore-aliasing`: take the caller's word that different pointers do not overlap."""

    use_shared: bool = True
    """`-polly-acc-use-shared`: stage reused data in shared memory."""

    use_private: bool = True
    """`-polly-acc-use-private`: keep reused cells in registers."""

    invariant_load_hoisting: bool = True
    """`-polly-invariant-load-hoisting`: read bounds and base pointers once, before the region."""

    keep_on_device: bool = True
    """`-polly-acc-keep-on-device`: in copy mode, leave arrays there until the host may look."""

    verify: bool = False
    """`-polly-codegen-verify`: run the compiler's checks on its own work."""

    require_same_bits: bool = False
    """`-polly-acc-require-same-bits`: keep loops on the CPU if their results could differ."""

    def __post_init__(self) -> None:
        for each in fields(self):
            value = getattr(self, each.name)
            if each.type == "bool" and value not in (False, True):
                raise OptionError(f"{each.name} must be True or False, not {value!r}")
        least: object = self.min_compute
        if least is not None and not (isinstance(least, Integral) and int(least) >= 0):
            raise OptionError(f"min_compute must be None or 0 or more, not {self.min_compute!r}")
        if not isinstance(self.cuda_version, str | None):
            raise OptionError(f"cuda_version must be like 'sm_80', not {self.cuda_version!r}")
