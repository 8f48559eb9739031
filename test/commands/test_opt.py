"""`opt-py` as a user meets it."""

import os
import signal
import subprocess

import pytest
from llvmlite import binding

from gpujit import _runtime
from support import ROOT, check, command, compile_c, random_array
from support.commands import command_line, environment

BLUR = ROOT / "examples/blur.ll"
UNVERIFIABLE = "define i32 @f() {\n  %a = add i32 %b, 1\n  %b = add i32 %a, 1\n  ret i32 %b\n}\n"
DEBUG_FLAG = '!llvm.module.flags = !{!0}\n!0 = !{i32 2, !"Debug Info Version", i32 3}\n'


def test_text_bitcode_and_standard_input_all_work(tmp_path):
    (bitcode := tmp_path / "blur.bc").write_bytes(
        binding.parse_assembly(BLUR.read_text()).as_bitcode()
    )
    command("opt-py", bitcode, "-o", tmp_path / "out.ll")
    for ir in (command("opt-py", stdin=BLUR.read_text()).stdout, (tmp_path / "out.ll").read_text()):
        assert "@polly_launchKernel" in ir
        binding.parse_assembly(ir).verify()


@pytest.mark.parametrize("flag", ["-polly-target=cpu", "-polly=false"])
def test_offloading_can_be_turned_off(flag):
    ir = command("opt-py", flag, BLUR).stdout
    assert "@blur" in ir
    assert "polly_" not in ir


@pytest.mark.parametrize(
    ("content", "diagnostic"),
    [
        (b"define void @f() {\n  ret i32 %x\n}\n", "bad.ll:2:"),
        (b"\n\n  nonsense", "bad.ll:3:3: error: "),
        (b"; a\0b", "bad.ll:1:4: error: "),
        (b"BC\xc0\xde damaged", "bad.ll: error: "),
        (UNVERIFIABLE.encode(), "bad.ll: error: "),
        ((UNVERIFIABLE + DEBUG_FLAG).encode(), "bad.ll: error: "),
    ],
    ids=["type", "syntax", "nul", "bitcode", "unverifiable", "unverifiable-with-debug-info"],
)
def test_bad_input_gets_a_diagnostic_and_no_output(tmp_path, content, diagnostic):
    (tmp_path / "bad.ll").write_bytes(content)
    done = command("opt-py", "bad.ll", "-o", "out.ll", status=1, cwd=tmp_path)
    assert done.stderr.startswith(diagnostic)
    assert "Traceback" not in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["bad.ll"]


def test_a_failure_leaves_the_old_output(tmp_path):
    (output := tmp_path / "out.ll").write_text("old")
    assert command("opt-py", "-o", output, stdin="?", status=1).stderr.startswith("<stdin>:1:1: ")
    assert output.read_text() == "old"


@pytest.mark.parametrize(
    ("arguments", "diagnostic"),
    [
        (["absent.ll"], "absent.ll: error: cannot read: "),
        (["a.ll", "b.ll"], "opt-py: error: expected one input file"),
        (["-polly-targte=gpu"], "opt-py: error: unknown flag"),
        ([BLUR, "-polly-acc-cuda-version=volta"], "opt-py: error: "),
        ([BLUR, "-polly=0", "-o", "absent/out.ll"], "absent/out.ll: error: cannot write: "),
        ([BLUR, "-polly=0", "-o", "."], ".: error: cannot write: "),
    ],
)
def test_bad_command_lines(tmp_path, arguments, diagnostic):
    done = command("opt-py", *arguments, status=1, cwd=tmp_path)
    assert done.stderr.startswith(diagnostic)
    assert "internal error" not in done.stderr
    assert not done.stdout


def test_output_goes_through_a_symbolic_link(tmp_path):
    (tmp_path / "link.ll").symlink_to("real.ll")
    command("opt-py", BLUR, "-polly=0", "-o", tmp_path / "link.ll")
    assert "@blur" in (tmp_path / "real.ll").read_text()


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("-polly-scops -analyze", "blur"),
        ("-polly-acc-dump-schedule -disable-output", "schedule"),
        ("-polly-acc-dump-code -disable-output", "kernel_0"),
        ("-polly-acc-dump-kernel-ir -disable-output", "nvptx64"),
        ("-polly-acc-dump-kernel-asm -disable-output", ".entry"),
    ],
)
def test_a_stage_is_printed_without_the_module(flags, expected):
    text = command("opt-py", *flags.split(), BLUR).stdout
    assert expected in text
    assert "define void @blur" not in text


def test_remarks_are_printed_on_request(tmp_path):
    assert not command("opt-py", BLUR, "-pass-remarks=inline", "-pass-remarks-missed=polly").stderr
    record = tmp_path / "remarks.yaml"
    done = command("opt-py", BLUR, "-pass-remarks=polly", f"-pass-remarks-output={record}")
    assert done.stderr.startswith("remark: <unknown>:0:0: ")
    assert record.read_text().startswith("--- !Passed\nPass:            polly\n")


def test_a_loop_that_is_not_offloaded_still_works():
    source = """
        double drem(double, double);
        void f(int n, double *x) { for (int i = 0; i < n; i++) x[i] = drem(x[i], 0.25); }
    """
    check("emulator", compile_c(source), "f", 100, random_array(100), on_cpu="UnknownCall")


def test_an_object_links_with_the_runtime_and_runs(device, tmp_path):
    (tmp_path / "main.c").write_text("""
        void blur(long, double *, double *);
        double in[100] = {[50] = 9}, out[100];
        int main(void) { blur(100, out, in); return out[49] + out[50] + out[51] + out[52]; }
    """)
    flags = ["-filetype=obj", "-polly-acc-mincompute=0", "-polly-acc-emulate"]
    command("opt-py", BLUR, *flags, "-o", tmp_path / "blur.o")
    folder = _runtime.LIBRARY_DIR
    link = ["cc", "main.c", "blur.o", f"-L{folder}", f"-Wl,-rpath,{folder}", "-lGPURuntime"]
    subprocess.run(link, cwd=tmp_path, check=True)
    variables = environment(POLLY_STATS="stats.json")
    assert subprocess.run(["./a.out"], cwd=tmp_path, env=variables, check=False).returncode == 9
    assert '"launches": 1,' in (tmp_path / "stats.json").read_text()


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    words = [*command_line("opt-py"), "-polly=0", BLUR]
    done = subprocess.run(
        words, stdout=writer, stderr=subprocess.PIPE, env=environment(), check=False
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (-signal.SIGPIPE, b"")


def test_an_interrupt_is_quiet(tmp_path):
    os.mkfifo(pipe := tmp_path / "input.ll")
    child = subprocess.Popen(
        [*command_line("opt-py"), pipe],
        stderr=subprocess.PIPE,
        env=environment(),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    )
    with child, pipe.open("w"):  # opens once the command is reading
        child.send_signal(signal.SIGINT)
        assert (child.stderr.read(), child.wait()) == (b"", -signal.SIGINT)


@pytest.mark.parametrize("name", ["opt", "lli"])
@pytest.mark.parametrize(("flag", "start"), [("--help", "usage: {}-py"), ("-version", "{}-py ")])
def test_help_and_version_do_not_load_the_compiler(name, flag, start):
    done = command("python", "-X", "importtime", "-m", f"tools.{name}", flag)
    assert done.stdout.startswith(start.format(name))
    assert not any(heavy in done.stderr for heavy in ("llvmlite", "islpy", "numpy"))
