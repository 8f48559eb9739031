"""Files as people save them, files that are not IR, and IR on which LLVM would end the process."""

import subprocess

import pytest
from llvmlite import binding

import gpujit
import passes
from passes.ir import llvm
from passes.ir.read import input_text
from support import ROOT, check, command, random_array
from support.commands import command_line, environment

BLUR = (ROOT / "examples/blur.ll").read_text()
LAYOUT = llvm.parse("").data_layout
CLEAN = f'target datalayout = "{LAYOUT}"\n{BLUR}'
WINDOWS = CLEAN.replace("\n", "\r\n")
SAVED = {
    "CRLF": WINDOWS.encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": WINDOWS.encode("utf-16"),
    "UTF-16, big-endian and unmarked": WINDOWS.encode("utf-16-be"),
    "Latin-1": f"; Gr\xf6\xdfe\n{CLEAN}".encode("latin-1"),
    "no data layout": BLUR.encode(),
    "no last newline": CLEAN.rstrip().encode(),
}


@pytest.fixture(scope="module")
def clean():
    return passes.offload(CLEAN)


@pytest.mark.parametrize("how", SAVED)
def test_a_saved_file_gives_the_clean_result(how, clean):
    assert clean.kernels
    assert passes.offload(SAVED[how]).ir == clean.ir


def test_bitcode_on_standard_input_and_paths_with_spaces(tmp_path, clean):
    (source := tmp_path / "my loops é.ll").write_text(CLEAN)
    command("opt-py", source, "-o", output := tmp_path / "my output.ll")
    assert output.read_text() == clean.ir
    bitcode = binding.parse_assembly(CLEAN).as_bitcode()
    done = subprocess.run(
        command_line("opt-py"), input=bitcode, env=environment(), capture_output=True, check=True
    )
    assert done.stdout.decode() == clean.ir


def test_without_a_data_layout_structures_are_laid_out_for_this_machine(device):
    """LLVM's default would put the second member at byte 4."""
    ir = """define void @f(ptr %x) {
    entry:
      %pair = alloca {i32, i64}
      store {i32, i64} {i32 1, i64 2}, ptr %pair
      %member = getelementptr i8, ptr %pair, i64 8
      br label %loop
    loop:
      %i = phi i64 [0, %entry], [%next, %loop]
      %value = load i64, ptr %member
      %cell = getelementptr inbounds i64, ptr %x, i64 %i
      store i64 %value, ptr %cell
      %next = add nsw i64 %i, 1
      %more = icmp slt i64 %next, 50
      br i1 %more, label %loop, label %done
    done:
      ret void
    }"""
    check(device, ir, "f", random_array(50, "int64"))


@pytest.mark.parametrize("content", [b"", b"\xef\xbb\xbf", b"\r\n"])
def test_an_empty_file_is_an_empty_module(content):
    result = passes.offload(content)
    assert not list(binding.parse_assembly(result.ir).functions)
    assert not result.remarks


CHAIN = "".join(f"!{n} = distinct !{{!{n + 1}}}\n" for n in range(60_000))
REFUSED = {
    "C or C\\+\\+ source": "int main(void) { return 0; }\n",
    "Fortran source": "program p\nend program\n",
    "NUL byte": CLEAN + "\0",
    "an object file": b"\x7fELF\x02\x01\x01\0",
    "compressed": b"\x1f\x8b\x08\0",
    "colour codes": "\x1b[1m" + CLEAN,
    "cut off": CLEAN[: CLEAN.index("= fadd") + 4],
    "file seems to be cut off": CLEAN[: CLEAN.index("done:")],
    "bitcode is damaged or cut off": binding.parse_assembly(CLEAN).as_bitcode()[:600],
    "is from LLVM 99": CLEAN.replace("fadd", "fadd novel") + '!0 = !{!"clang version 99.1.0"}\n',
    "nested deeper than": f"@g = external global {'[1 x ' * 100_000}i8{']' * 100_000}",
    "nested too deeply": f"!list = !{{!0}}\n{CHAIN}!60000 = !{{}}",
    "not a recognized processor": CLEAN.replace("%in) {", '%in) "target-cpu"="znver99" {'),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_its_cause(cause):
    with pytest.raises(passes.InputError, match=cause):
        passes.offload(REFUSED[cause])


def test_an_endless_input_is_refused(monkeypatch):
    from tools import files

    monkeypatch.setattr(input_text, "LARGEST_INPUT", 1 << 20)
    monkeypatch.setattr(files, "LARGEST_INPUT", 1 << 20)
    with pytest.raises(passes.InputError, match="larger than the limit of 1 MiB"):
        passes.offload(files.read("/dev/zero"))


UNCOMPILABLE = {
    "invalid instruction": 'define void @f() { call void asm "nonsense", ""() ret void }',
    "unsupported GC": 'define void @f() gc "nonsense" { ret void }',
    "Cannot select": "define void @f() { call void @llvm.nvvm.membar.gl() ret void }",
}


@pytest.mark.parametrize("cause", UNCOMPILABLE)
def test_what_the_back_end_fails_on_is_an_error(cause):
    with pytest.raises(passes.InputError, match=cause):
        gpujit.load(UNCOMPILABLE[cause])


def test_a_module_for_a_gpu_is_left_alone():
    result = passes.offload(f'target triple = "amdgcn-amd-amdhsa"\n{BLUR}')
    assert [remark.name for remark in result.remarks] == ["UnsupportedTarget"]
