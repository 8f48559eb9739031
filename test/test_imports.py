"""Imports run one way: a stage knows only the stages before it."""

import ast
import graphlib
import re

import pytest

from support import ROOT

LAYERS = [
    "passes.errors passes.options passes.result passes.algebra",
    "passes.ir",
    "passes.rejection",
    "passes.model",
    "passes.scop",
    "passes.schedule passes.residency",
    "passes.mapping passes.managed",
    "passes.codegen passes.check",
    "passes",
    "gpujit",
    "tools",
]
"""From the bottom up. A module belongs to the longest of these names that its own starts with."""
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in ("passes", "gpujit", "tools")
    for path in (ROOT / package).rglob("*.py")
}


def layer(module):
    owners = [
        (len(name), height)
        for height, names in enumerate(LAYERS)
        for name in names.split()
        if f"{module}.".startswith(f"{name}.")
    ]
    return max(owners)[1]


def imports(module):
    """The project's modules that one imports, also late or only under `TYPE_CHECKING`."""
    tree = ast.parse(MODULES[module].read_text())
    package = module.split(".")[: None if MODULES[module].stem == "__init__" else -1]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names if each.name in MODULES)
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) + 1 - node.level] if node.level else []
            source = ".".join([*start, *filter(None, [node.module])])
            named = (f"{source}.{each.name}" for each in node.names)
            yield from MODULES.keys() & {each if each in MODULES else source for each in named}


def test_no_module_imports_from_a_later_layer():
    upwards = [(m, each) for m in MODULES for each in imports(m) if layer(each) > layer(m)]
    assert upwards == []


def test_the_later_stages_read_only_the_model():
    later = ("passes.schedule", "passes.mapping", "passes.codegen", "passes.residency")
    seen = {each for m in MODULES if m.startswith(later) for each in imports(m)}
    assert "passes.model.scop" in seen
    assert [each for each in seen if each.startswith("passes.scop")] == []


def test_no_modules_import_each_other_in_a_cycle():
    graph = {module: set(imports(module)) for module in MODULES}
    graphlib.TopologicalSorter(graph).prepare()


@pytest.mark.parametrize(
    ("module", "imported"),
    [
        ("passes.pipeline", "passes.scop.build"),
        ("tools.opt", "tools.compilation"),
        ("tools.remarks", "passes"),
    ],
)
def test_absolute_relative_late_and_typing_imports_are_all_seen(module, imported):
    assert imported in imports(module)


def test_only_the_ir_package_matches_patterns_in_ir():
    """The other two take a name from the user: a target, and a label for a parameter."""
    using = {m for m, path in MODULES.items() if "\nimport re\n" in path.read_text()}
    outside = {each for each in using if each.startswith("passes.") and ".ir." not in each}
    assert outside == {"passes.codegen.targets.nvptx", "passes.scop.affine.uniforms"}


RUNTIME = ROOT / "gpujit/runtime"
FOLDERS = "core device alloc transfer cost region residency managed streams entry"
"""The runtime's, from the bottom up."""


def test_the_runtime_includes_only_headers_of_earlier_folders():
    order = FOLDERS.split()
    includes = [
        (path, folder)
        for path in RUNTIME.glob("*/*.[ch]")
        for folder in re.findall(r'#include "(.*)/', path.read_text())
    ]
    assert {path.parent.name for path, _ in includes} == set(order)
    assert [(p, f) for p, f in includes if order.index(f) > order.index(p.parent.name)] == []
