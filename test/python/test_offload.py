"""`passes.offload` as a guest in another program."""

from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as binding
import pytest

import passes
from passes import pipeline
from support import ROOT, command

BLUR = (ROOT / "examples/blur.ll").read_text()
DEBUG_FLAG = '!llvm.module.flags = !{!0}\n!0 = !{i32 2, !"Debug Info Version", i32 3}\n'


def test_every_form_of_module_is_taken_and_left_as_it_was(capfd):
    module = binding.parse_assembly(BLUR)
    before = str(module)
    forms = [BLUR, BLUR.encode(), module, module.as_bitcode(), memoryview(module.as_bitcode())]
    assert len({passes.offload(each).kernels[0].ptx for each in forms}) == 1
    assert str(module) == before
    assert capfd.readouterr() == ("", "")


def test_threads_get_what_one_thread_gets():
    sources = [BLUR.replace("3.0", f"{number}.0") for number in range(3, 11)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(passes.offload, sources))
    assert results == list(map(passes.offload, sources))
    assert len({each.ir for each in results}) == 8


@pytest.mark.parametrize(
    ("field", "value"),
    [("min_compute", -1), ("min_compute", "0"), ("emulate", "no"), ("cuda_version", 80)],
)
def test_an_option_of_the_wrong_kind_is_refused(field, value):
    with pytest.raises(passes.OptionError, match=field):
        passes.Options(**{field: value})


def test_arguments_of_the_wrong_type_are_refused():
    with pytest.raises(TypeError, match="not PosixPath"):
        passes.offload(ROOT)
    with pytest.raises(TypeError, match="not dict"):
        passes.offload(BLUR, {})


def test_an_internal_error_is_a_remark_unless_verifying(monkeypatch):
    monkeypatch.setattr(pipeline, "schedule", lambda *_, **__: 1 / 0)
    assert [each.name for each in passes.offload(BLUR).remarks] == ["InternalError"]
    with pytest.raises(passes.InternalError) as raised:
        passes.offload(BLUR, passes.Options(verify=True))
    assert isinstance(raised.value.__cause__, ZeroDivisionError)


def test_a_function_can_opt_out():
    assert not passes.offload(BLUR.replace("%in) {", '%in) "polly.skip.fn" {')).remarks


def test_input_that_would_abort_llvm_is_an_exception():
    bitcode = binding.parse_assembly(BLUR).as_bitcode()
    inputs = [
        bitcode[:200] + bytes(100) + bitcode[300:],
        "define i32 @f() { %x = add i32 %x, 1\n ret i32 %x }\n" + DEBUG_FLAG,
        'target datalayout = "p:0"',
        "@x = external global " + "[1 x " * 100_000 + "i8" + "]" * 100_000,
    ]
    script = """
import sys, gpujit, passes
for each in eval(sys.stdin.read()):
    for function in passes.offload, gpujit.load:
        try:
            function(each)
        except passes.InputError:
            print("refused")
"""
    done = command("python", "-c", script, stdin=repr(inputs))
    assert (done.stdout, done.stderr) == ("refused\n" * 2 * len(inputs), "")
