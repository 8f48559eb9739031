"""Our reading of a module agrees with LLVM's own, and prints back as the same module."""

import functools
import os
import re
import shutil
import subprocess
from pathlib import Path
from random import Random

import pytest

import passes
from passes.ir import llvm, syntax
from passes.ir.analysis.cfg import ControlFlow
from passes.ir.canonicalise import normalise
from passes.ir.instruction import BINARY, CASTS
from passes.ir.module import Module
from tools.dev import frontend

EVERYTHING = Path(__file__).with_name("everything.ll").read_text()
MUTANTS = int(os.environ.get("READER_TEST_MUTANTS", "300"))
UNDERSTOOD = {*BINARY, *CASTS, "icmp", "fcmp", "phi", "load", "store", "select", "getelementptr"}

CXX = """
#include <atomic>
#include <map>
#include <sstream>
#include <stdexcept>
#include <variant>
#include <vector>
std::atomic<int> größe;
struct Shape { virtual ~Shape() = default; virtual double area() const = 0; };
std::string describe(const std::map<std::string, std::variant<int, Shape *>> &all) try {
  std::ostringstream out;
  auto copy = all;
  for (auto &[name, each] : copy) out << name << ++größe << std::get<Shape *>(each)->area();
  return out.str();
} catch (const std::exception &error) { throw std::runtime_error(error.what()); }
"""
RUST = """
use std::sync::atomic::{AtomicUsize, Ordering};
pub static SEEN: AtomicUsize = AtomicUsize::new(0);
pub fn größe(text: &str) -> String {
    let mut counts = std::collections::HashMap::new();
    for word in text.split(' ') {
        *counts.entry(word.to_owned()).or_insert(0u128) += 1;
        SEEN.fetch_add(1, Ordering::AcqRel);
    }
    format!("{counts:?}")
}
"""


def assert_round_trip(source):
    """Returns the number of instructions."""
    parsed = llvm.parse(source)
    text, count = str(parsed), 0
    module = Module(text)
    theirs = [each for each in parsed.functions if not each.is_declaration]
    assert len(module.declarations) == len(list(parsed.functions)) - len(theirs)
    for function, other in zip(module.functions.values(), theirs, strict=True):
        assert function.name == other.name or not other.name
        assert len(function.arguments) == len(list(other.arguments))
        ControlFlow(function)
        for block, other_block in zip(function.blocks, other.blocks, strict=True):
            ours = [each for each in block.instructions if each.opcode[0] != "#"]
            for one, two in zip(ours, other_block.instructions, strict=True):
                assert_same_instruction(one, two)
                count += 1
            labels = sum(str(each.type) == "label" for each in two.operands)
            assert len(block.terminator.targets) == labels, block.terminator
    assert str(llvm.reparse(str(module))) == str(llvm.reparse(text))
    return count


def assert_same_instruction(ours, theirs):
    assert ours.opcode == theirs.opcode
    assert not theirs.name or syntax.unquote(ours.name) == theirs.name
    types = [each.type for each in ours.operands]
    if ours.opcode in UNDERSTOOD:
        expected = [
            syntax.with_inert_strings(str(each.type)).split(" = type ")[0]
            for each in theirs.operands
        ]
        assert types == expected, ours


def test_every_kind_of_line():
    assert assert_round_trip(EVERYTHING) > 30
    result = passes.offload(EVERYTHING, passes.Options(verify=True))
    (offloaded,) = (remark for remark in result.remarks if remark.offloaded)
    assert str(offloaded.location) == "a, line: 9).c:2:3"
    assert_round_trip(result.ir)


@functools.cache
def compiled(language):
    words, source = {
        "c++": ([frontend.clang(), "-xc++", "-std=c++17", "-S", "-emit-llvm", "-g"], CXX),
        "rust": ([shutil.which("rustc"), "--crate-type=lib", "--emit=llvm-ir", "-g"], RUST),
    }[language]
    if words[0] is None:
        pytest.skip(f"needs a compiler for {language}")
    done = subprocess.run(
        [*words, "-o", "-", "-"], input=source.encode(), capture_output=True, check=True
    )
    return llvm.FromCompiler(done.stdout)


@pytest.mark.parametrize("language", ["c++", "rust"])
def test_modules_of_real_compilers(language):
    assert assert_round_trip(compiled(language)) > 500


UNNAMED = """
%0 = type { i8, double }
%1 = type { i32, %0 }
@0 = global %1 zeroinitializer
@1 = private constant [4 x i8] c"hi\\0A\\00"
@2 = constant %0 { i8 1, double 2.0 }, align 1
@str = global i32 1
@places = constant [1 x ptr] [ptr blockaddress(@jumps, %2)]
declare i32 @printf(ptr, ...)
declare void @look(ptr readonly captures(none))
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
define void @3(ptr %0) {
  %2 = getelementptr %0, ptr %0, i64 1, i32 1
  store double 0.0, ptr %2
  ret void
}
define void @prints() {
  %1 = call i32 (ptr, ...) @printf(ptr @1)
  call void @3(ptr @0)
  ret void
}
define void @copies() {
  %1 = alloca %0, align 16
  call void @llvm.memcpy.p0.p0.i64(ptr %1, ptr @2, i64 16, i1 false)
  call void @look(ptr %1)
  ret void
}
define i32 @jumps(ptr %0) {
  indirectbr ptr %0, [label %2, label %3]
  ret i32 1
  ret i32 2
}
"""


@pytest.mark.parametrize("name", ["c++", "rust", "everything", "unnamed"])
def test_passes_on_excerpts_give_what_they_give_on_the_whole_module(name):
    source = {"everything": EVERYTHING, "unnamed": UNNAMED}.get(name) or compiled(name)
    text = str(llvm.parse(source)).replace(" optnone", "")
    module, whole = Module(text), llvm.reparse(text)
    steps = ["sroa", "instruction_combine", "simplify_cfg"]
    symbols = list(module.functions)
    for first in range(4):
        normalise.run(module, dict.fromkeys(symbols[first::4], steps), inlines=False)
    machine = normalise._any_machine(module)
    for function in [each for each in whole.functions if not each.is_declaration]:
        normalise.run_on_function(function, [*steps, "instruction_namer"], machine)

    def lines(parsed):
        """New declarations and globals may come in another order."""
        return sorted(re.sub(r"#\d+|; .*", "", str(llvm.reparse(str(parsed)))).split("\n"))

    assert lines(module) == lines(whole) != lines(text)


def mutant(random, text):
    """The text with a few words or lines swapped, dropped or repeated."""
    pattern = random.choice([r".+\n", r'[%@]?"[^"\n]*"|[%@!#]?[-\w.]+', r"(?<= )\w+ |-?\b\d+\b"])
    for _ in range(random.choice([1, 1, 2])):
        found = list(re.finditer(pattern, text))
        place = random.choice(found)
        alike = [each[0] for each in found if each[0][0] == place[0][0]]
        new = random.choice(
            ["", place[0] * 2, random.choice(found)[0], *random.choices(alike, k=3)]
        )
        text = text[: place.start()] + new + text[place.end() :]
    return text


def test_mutants_are_refused_or_read_rightly():
    plain = re.sub(r"(?m)^(!| +#dbg).*\n|,? !dbg !\d+", "", EVERYTHING)
    valid = 0
    for seed in range(MUTANTS):
        text = mutant(Random(seed), plain)
        try:
            assert_round_trip(text)
            # Without fill's loop in most of them, because a kernel takes long to compile.
            passes.offload(
                text if seed % 8 == 0 else text.replace("store double", "store volatile double"),
                passes.Options(verify=True),
            )
        except passes.InputError:
            continue
        except Exception as error:
            error.add_note(f"in mutant {seed}")
            raise
        valid += 1
    assert valid > MUTANTS / 10
