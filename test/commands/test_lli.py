"""`lli-py` runs a module as the system would run the program."""

import json

import pytest

from support import command, compile_c


@pytest.fixture
def lli(tmp_path):
    def run(source, *arguments, flags=(), cflags=(), **how):
        (tmp_path / "program.ll").write_text(compile_c(source, *cflags))
        how.setdefault("CUDA_VISIBLE_DEVICES", "")
        return command("lli-py", *flags, "program.ll", *arguments, cwd=tmp_path, **how)

    return run


def test_arguments_environment_and_exit_status(lli):
    source = """
        #include <stdio.h>
        #include <stdlib.h>
        int main(int argc, char **argv, char **envp) {
          while (*argv) printf("[%s]", *argv++);
          fputs(getenv("GREETING"), stdout);
          return *envp ? argc : 0;
        }
    """
    done = lli(source, "--help", "é b", status=3, GREETING="hello")
    assert done.stdout == "[program.ll][--help][é b]hello"


@pytest.mark.parametrize("leave", ["return 5", "exit(5)"])
def test_constructors_handlers_and_statistics(lli, tmp_path, leave):
    source = """
        #include <stdio.h>
        #include <stdlib.h>
        int squares[100];
        __attribute__((constructor)) static void before(void) {
          for (int i = 0; i < 100; i++) squares[i] = i * i;
        }
        __attribute__((destructor)) static void after(void) { printf("destructor"); }
        static void handler(void) { printf("handler "); }
        int main(void) { atexit(handler); printf("%d ", squares[9]); LEAVE; }
    """
    flags, cflags = ["-polly-acc-mincompute=0"], [f"-DLEAVE={leave}"]
    done = lli(source, flags=flags, cflags=cflags, status=5, POLLY_STATS="stats.json")
    assert done.stdout == "81 handler destructor"
    assert "emulator" in done.stderr
    assert json.loads((tmp_path / "stats.json").read_text())["launches"] == 1


def test_cxx_objects_and_exceptions(lli):
    source = """
        extern "C" int puts(const char *);
        struct Noisy { Noisy() { puts("made"); } ~Noisy() { puts("gone"); } } noisy;
        int main(int argc, char **) { try { throw argc + 1; } catch (int code) { return code; } }
    """
    assert lli(source, cflags=["-xc++"], status=2).stdout == "made\ngone\n"


def test_the_original_loops_can_be_asked_for(lli):
    assert not lli("int main(void) { return 0; }", POLLY_DEVICE="cpu").stderr


def test_a_program_s_own_cuda_functions_are_kept(lli):
    source = "int cudaFree(void *p) { return 4; } int main(void) { return cudaFree(0); }"
    assert not lli(source, status=4).stdout


@pytest.mark.parametrize(
    ("source", "diagnostic"),
    [
        ("int f(void) { return 0; }", "the module has no 'main' function"),
        ("int absent(void); int main(void) { return absent(); }", "undefined symbols: absent"),
    ],
)
def test_a_module_that_cannot_run(lli, source, diagnostic):
    assert lli(source, status=1).stderr == f"program.ll: error: {diagnostic}\n"


def test_a_named_device_that_cannot_be_used(lli):
    done = lli("int main(void) { return 0; }", status=1, POLLY_DEVICE="cuda")
    assert done.stderr.startswith("lli-py: error: ")
    assert "cuda" in done.stderr


def test_bad_input():
    assert command("lli-py", "-", stdin="\n ?", status=1).stderr.startswith("<stdin>:2:2: error: ")


FILL = "int a[99]; int main(void) { for (int i = 0; i < 99; i++) a[i] = i; return a[98] - 98; }"


def test_kernels_run_on_the_emulated_device_of_any_rank(lli, tmp_path):
    variables = {"POLLY_DEVICE": "emulator", "POLLY_EMULATOR_DEVICES": 2, "SLURM_LOCALID": 1}
    lli(FILL, flags=["-polly-acc-mincompute=0"], POLLY_STATS="stats.json", **variables)
    stats = json.loads((tmp_path / "stats.json").read_text())
    assert (stats["device"], stats["launches"]) == ("emulator:1", 1)


def test_only_the_given_name_of_the_statistics_file_is_a_pattern(tmp_path):
    (folder := tmp_path / "100%portable").mkdir()
    words = ("-polly-acc-mincompute=0", "-")
    how = {"POLLY_DEVICE": "emulator", "POLLY_STATS": "stats-%p.json"}
    command("lli-py", *words, stdin=compile_c(FILL), cwd=folder, **how)
    assert len([*folder.glob("stats-[0-9]*.json")]) == 1
