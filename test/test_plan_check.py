"""The check of a final plan passes each kernel shape, and catches faults that are planted in it."""

import functools
from dataclasses import fields, replace

import pytest

import passes
from passes.check import compare
from passes.mapping import looptree
from passes.mapping.looptree import Assign, Barrier, GridBarrier, Launch, Node, Variant, WaitCopies
from support import compile_c

PROGRAMS = {
    "product": """for (int i = 0; i < n; i++) for (int j = 0; j < m; j++)
        for (int k = 0; k < steps; k++) C[i][j] += A[i][k] * B[k][j];""",
    "stencil": """for (int t = 0; t < steps; t++) {
        for (int i = 1; i < n - 1; i++) y[i] = x[i - 1] + x[i] + x[i + 1];
        for (int i = 1; i < n - 1; i++) x[i] = y[i - 1] + y[i] + y[i + 1]; }""",
    "solve": """for (int i = 0; i < n; i++) {
        for (int j = 0; j < i; j++) x[i] -= A[i][j] * x[j];
        x[i] /= A[i][i]; }""",
    "phases": """for (int t = 0; t < steps; t++) {
        double s = 0;
        for (int i = 0; i < n; i++) s += x[i] * y[i + t];
        for (int i = 0; i < n; i++) x[i] += s; }""",
    "nest": """for (int i = 0; i < n; i++) {
        double s = 0;
        for (int j = 0; j < m; j++) for (int k = 0; k < steps; k++) s += A[j][k] * B[k][i];
        y[i] = s; }""",
    "guarded": """for (int i = 0; i < n; i++) {
        double s = x[i] > 0 ? x[i + 1] : 2;
        if (s < 1) y[i] = s; }""",
}
STAR = " + ".join(f"U[i + {r}][j][k] + U[i][j + {r}][k] + U[i][j][k + {r}]" for r in range(-4, 5))
SHAPES = {
    "staged": """for (int i = 0; i < n; i++) {
        double s = 0;
        for (int j = 0; j < n; j++) s += A[i][j] * x[j];
        y[i] = s; }""",
    "terms": """for (int i = 0; i < n; i++) {
        double s = 0;
        for (int j = 0; j < n; j++) s += x[j] / (x[i] - x[j]);
        y[i] = s; }""",
    "rows": """for (int i = 0; i < n; i++) {
        double s = 0;
        for (int j = 0; j < m; j++) s += A[i][j];
        for (int j = 0; j < m; j++) B[i][j] = A[i][j] / s; }""",
    "closure": """for (int k = 0; k < n; k++)
        for (int i = 0; i < n; i++) for (int j = 0; j < n; j++)
        A[i][j] = A[i][j] < A[i][k] + A[k][j] ? A[i][j] : A[i][k] + A[k][j];""",
    "jammed": """for (int i = 0; i < n; i++) for (int j = 0; j < m; j++)
        for (int k = 0; k < steps; k++) C[i][j] += A[i + k][j] * x[k];""",
    "streaming": f"""float (*U)[row][row] = (void *)x, (*V)[row][row] = (void *)y;
        for (int i = 4; i < n; i++) for (int j = 4; j < m; j++) for (int k = 4; k < m; k++)
        V[i][j][k] = {STAR};""",
}
"""The kernel of each name runs only beyond some size."""


@functools.cache
def planned(name):
    """The arguments that the pipeline gives the check."""

    class Captured(BaseException):
        pass

    def capture(*arguments):
        raise Captured(*arguments)

    source = f"""void f(int n, int m, int steps, int row, double A[][row], double B[][row],
        double C[][row], double *x, double *y) {{ {(PROGRAMS | SHAPES)[name]} }}"""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Captured) as caught:  # noqa: PT012
        patch.setattr(compare, "check", capture)
        passes.offload(compile_c(source, "-march=x86-64-v3"), passes.Options(verify=True))
    return caught.value.args[:3]


def changed(nodes, change):
    """The loop tree with each node replaced by the list that `change` gives for it."""

    def inside(node):
        bodies = {
            each.name: changed(value, change)
            for each in fields(node)
            if isinstance(value := getattr(node, each.name), tuple)
            and any(isinstance(part, Node | Variant) for part in value)
        }
        return replace(node, **bodies)

    return tuple(new for node in nodes for new in change(inside(node)))


def without(kind):
    return lambda node: [] if type(node) is kind else [node]


def statements_twice(node):
    return [node, node] if isinstance(node, Assign) and node.statement else [node]


def no_guards(node):
    return [replace(node, guard=None) if isinstance(node, Assign) else node]


def no_edges(node):
    return node.body if isinstance(node, looptree.If) else [node]


def one_block(node):
    return [
        replace(node, grid=(node.grid[0] * 0 + 1, *node.grid[1:]))
        if isinstance(node, Launch)
        else node
    ]


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_right_plan_passes_and_all_its_kernels_are_run(name):
    scop, schedule, plan = planned(name)
    reached = compare.check(scop, schedule, plan)
    # The solve's last kernel stands in for sizes whose subscripts need 64 bits.
    assert reached == set(plan.launches[: -1 if name == "solve" else None])


@pytest.mark.parametrize("name", SHAPES)
def test_a_kernel_for_large_sizes_is_run(name):
    assert name in {launch.shape for launch in compare.check(*planned(name))}


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("product", without(Barrier), "race"),
        ("product", without(WaitCopies), "differs"),
        ("product", statements_twice, "differs"),
        ("stencil", without(Barrier), "race"),
        ("stencil", one_block, "differs"),
        ("phases", without(GridBarrier), "race"),
        ("solve", without(Barrier), "race"),
        ("nest", without(Barrier), "race"),
        ("terms", without(Barrier), "race"),
        ("rows", without(Barrier), "race"),
        ("guarded", no_guards, "differs"),
        ("guarded", no_edges, "leaves"),
    ],
)
def test_a_fault_in_a_kernel_is_caught(name, change, message):
    scop, schedule, plan = planned(name)
    with pytest.raises(AssertionError, match=f"the plan is wrong: .*{message}"):
        compare.check(scop, schedule, replace(plan, host=changed(plan.host, change)))


@pytest.mark.parametrize("direction", ["copied_in", "written"])
def test_a_copy_that_is_one_cell_short_is_caught(direction):
    scop, schedule, plan = planned("stencil")
    ranges = {each: getattr(each, direction) for each in plan.footprints}
    short = [replace(k, **{direction: replace(v, end=v.end - 8)}) for k, v in ranges.items()]
    with pytest.raises(AssertionError, match="differs"):
        compare.check(scop, schedule, replace(plan, footprints=tuple(short)))
