"""The commands. Installed as `opt_py`, so its modules import each other relatively."""

import sys
from types import TracebackType

_usual_hook = sys.excepthook


def _report(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """Ctrl-C raises an exception while a command is still importing its modules."""
    if kind is KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
    else:
        _usual_hook(kind, error, trace)


sys.excepthook = _report
