"""The flag table, and LLVM's spellings."""

import dataclasses
import re

import pytest

import passes
from support import ROOT
from tools import flags, opt
from tools.arguments import Parser
from tools.diagnostics import CommandError

FLAGS = [flag for section in opt.COMMAND.flags.values() for flag in section]


def parse(line, **how):
    return Parser(opt.COMMAND.flags).parse(line.split(), **how)


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("-polly-acc-fastmath", {"fastmath": True}),
        ("--polly-acc-fastmath=1", {"fastmath": True}),
        ("-polly-acc-fastmath=TRUE", {"fastmath": True}),
        ("-polly-acc-fastmath -polly-acc-fastmath=false", {"fastmath": False}),
        ("-polly-acc-use-shared=0", {"use_shared": False}),
        ("-polly-acc-mincompute=5 --polly-acc-mincompute 7", {"min_compute": 7}),
        ("-polly -polly-codegen-ppcg -polly-gpu-arch=nvptx64 -polly-stmt-granularity=bb", {}),
    ],
)
def test_spellings(line, options):
    assert parse(line)[0].options == options


def test_operands():
    settings, operands = parse("- -O3 -o out -- -O1")
    assert (settings.speed_level, settings.output, operands) == (3, "out", ["-", "-O1"])
    assert parse("-O1 program -O3 -- x", stop_at_operand=True)[1] == ["program", "-O3", "--", "x"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-polly-acc-mincomptue=3", "did you mean '-polly-acc-mincompute=3'?"),
        ("-polly-acc-managed-memory", "did you mean '-polly-acc-codegen-managed-memory'?"),
        ("-zzzz", "unknown flag '-zzzz'; try --help"),
        ("-polly-acc-mincompute", "needs a value"),
        ("-polly-acc-mincompute=-1", "not a whole number"),
        ("-polly-acc-fastmath=maybe", "not true, false"),
        ("-O2=1", "takes no value"),
        ("-polly-gpu-arch=spir64", "'spir64' is not supported"),
        ("-polly-gpu-runtime=libopencl", "'libopencl' is not supported"),
        ("-pass-remarks=(", "not a regular expression"),
        ("-o=", "empty"),
    ],
)
def test_mistakes(line, message):
    with pytest.raises(CommandError, match=re.escape(message)):
        parse(line)


def test_every_option_has_a_flag():
    keys = {flag.key for flag in FLAGS if flag.place == "options"}
    assert keys == {field.name for field in dataclasses.fields(passes.Options)}


def test_every_flag_is_in_the_manual():
    documented = re.findall(r"`--?([\w-]+)", (ROOT / "docs/flags.md").read_text())
    assert {flag.name for flag in (*FLAGS, *flags.LINKING["Linking"])} <= set(documented)
