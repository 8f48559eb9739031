"""Imports run one way: a stage knows only the stages before it."""

import ast
import graphlib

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


def imports(module, *, only_at_start=False):
    """The project's modules that one imports: anywhere, or as soon as it is itself imported."""
    tree = ast.parse(MODULES[module].read_text())
    package = module.split(".")[: None if MODULES[module].stem == "__init__" else -1]
    for node in tree.body if only_at_start else ast.walk(tree):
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


def test_imports_have_no_cycles():
    graph = {module: set(imports(module, only_at_start=True)) for module in MODULES}
    graphlib.TopologicalSorter(graph).prepare()


@pytest.mark.parametrize(
    ("module", "imported"),
    [("passes.pipeline", "passes.scop.build"), ("tools.opt", "tools.compilation")],
)
def test_absolute_relative_and_late_imports_are_all_seen(module, imported):
    assert imported in imports(module)
