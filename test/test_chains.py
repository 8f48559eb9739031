"""The recurrences that are turned down at sight are those that the scheduler would turn down."""

import pytest

import passes
from passes import pipeline
from passes.scop.detect import screen
from support import compile_c

CHAINS = [
    "s *= x[i] * y[i];",
    "s = x[i] = x[i - 1] * s + 1;",
    "y[i] = s -= 0.25;",
    "h = 31 * h + k[i];",
    "if (x[i] > 0) s = s * s + x[i];",
    "if (i % 3) s = 0.5 * s + y[i]; else s -= x[i];",
    "x[i] = x[i - 1] * 2 + y[i];",
    "k[i + 1] = k[i] * 3;",
]
OTHERS = [
    "s += x[i] * y[i];",
    "if (x[i] > 0) s += x[i];",
    "s = x[i] - s;",
    "h += k[i] * 3;",
    "h *= k[i];",
    "if (x[i] > 0) h *= k[i];",
    "if (i == 1) s += x[0]; y[i] = s;",
    "unused += x[i];",
    "s = x[i] > s ? x[i] : s;",
    "s += x[i]; y[i] = 1;",
    "s += x[i]; h += k[i];",
    "x[i] = x[i - 1] * 2; y[i] = x[i];",
    "x[i] = x[i + 1] * 2;",
    "x[i] = y[i - 1] * 2;",
    "y[i] = s; s = x[i] + 1;",
]


def verdicts(body, **options):
    ir = compile_c(
        f"""double f(int n, double *x, double *y, unsigned *k) {{
          double s = 1, unused = 0; unsigned h = 1;
          for (int i = 1; i < n; i++) {{ {body} }}
          return s + h;
        }}"""
    )
    result = passes.offload(ir, passes.Options(process_unprofitable=True, **options))
    return [each.name for each in result.remarks]


@pytest.mark.parametrize("body", CHAINS)
def test_a_chain_is_turned_down_without_a_schedule(body, monkeypatch):
    monkeypatch.setattr(pipeline, "schedule", lambda *_, **__: pytest.fail("it was scheduled"))
    assert verdicts(body) == ["NoParallelism"]


@pytest.mark.parametrize("fastmath", [False, True])
@pytest.mark.parametrize("body", CHAINS + OTHERS)
def test_the_scheduler_agrees(body, fastmath, monkeypatch):
    quick = verdicts(body, fastmath=fastmath)
    monkeypatch.setattr(screen, "reject_chains", lambda _: None)
    assert quick == verdicts(body, fastmath=fastmath)
