"""Host IR that calls the runtime as Polly's generated code does, with PTX of its own.

Such code has no regions or descriptors, frees a kernel while it is queued, and copies results out
without a wait. In 2017 it could put the arguments' sizes after their addresses. By 2019 the first
call had a new name, and managed memory had come.
"""

import subprocess

import pytest

from passes.ir import llvm
from support import command, ptx

# out[i] = 10 * in[i], with the arguments that the stand-in for libcuda expects of every kernel.
PTX = """.version 3.2
.target sm_30
.address_size 64
.visible .entry NAME(.param .u64 p0, .param .u64 p1, .param .u64 p2, .param .u64 p3)
.maxntid 32, 1, 1
{
  .reg .pred %p<1>; .reg .b32 %r<3>; .reg .b64 %rd<5>;
  mov.u32 %r0, %ctaid.x; mov.u32 %r1, %tid.x; mad.lo.s32 %r2, %r0, 32, %r1;
  cvt.u64.u32 %rd0, %r2; ld.param.u64 %rd1, [p2]; setp.ge.s64 %p0, %rd0, %rd1; @%p0 bra END;
  ld.param.u64 %rd2, [p0]; mad.lo.s64 %rd2, %rd0, 8, %rd2; ld.global.u64 %rd3, [%rd2];
  mul.lo.s64 %rd3, %rd3, 10;
  ld.param.u64 %rd4, [p1]; mad.lo.s64 %rd4, %rd0, 8, %rd4; st.global.u64 [%rd4], %rd3;
END:
  ret;
}
"""

DECLARATIONS = """
@line = private constant [9 x i8] c"%ld %ld\\0A\\00"
declare i32 @printf(i8*, ...)
declare i8* @malloc(i64)
declare void @free(i8*)
declare i8* @polly_initContext()
declare i8* @polly_initContextCUDA()
declare void @polly_freeContext(i8*)
declare i8* @polly_getKernel(i8*, i8*)
declare void @polly_freeKernel(i8*)
declare void @polly_launchKernel(i8*, i32, i32, i32, i32, i32, i8*)
declare void @polly_synchronizeDevice()
declare i8* @polly_allocateMemoryForDevice(i64)
declare i8* @polly_getDevicePtr(i8*)
declare void @polly_freeDeviceMemory(i8*)
declare void @polly_copyFromHostToDevice(i8*, i8*, i64)
declare void @polly_copyFromDeviceToHost(i8*, i8*, i64)
declare i8* @polly_mallocManaged(i64)
declare void @polly_freeManaged(i8*)
"""

# Scales 1 to 70 twice, and prints the first and the last.
MAIN = """
define i32 @main() {{
entry:
  %a = call i8* @{malloc}(i64 560)
  %b = call i8* @{malloc}(i64 560)
  %cells = bitcast i8* %a to i64*
  br label %fill
fill:
  %i = phi i64 [ 0, %entry ], [ %next, %fill ]
  %next = add i64 %i, 1
  %cell = getelementptr i64, i64* %cells, i64 %i
  store i64 %next, i64* %cell
  %more = icmp ult i64 %next, 70
  br i1 %more, label %fill, label %run
run:
  call void @scale(i8* %a, i8* %b)
  call void @scale(i8* %b, i8* %a)
  %first = load i64, i64* %cells
  %last = load i64, i64* %cell
  %line = getelementptr [9 x i8], [9 x i8]* @line, i64 0, i64 0
  call i32 (i8*, ...) @printf(i8* %line, i64 %first, i64 %last)
  call void @{free}(i8* %a)
  call void @{free}(i8* %b)
  ret i32 0
}}
"""

COPY_IN = """
  %in.array = call i8* @polly_allocateMemoryForDevice(i64 560)
  %out.array = call i8* @polly_allocateMemoryForDevice(i64 560)
  %unused.array = call i8* @polly_allocateMemoryForDevice(i64 0)
  call void @polly_copyFromHostToDevice(i8* %in, i8* %in.array, i64 560)
  %in.device = call i8* @polly_getDevicePtr(i8* %in.array)
  %out.device = call i8* @polly_getDevicePtr(i8* %out.array)
"""

COPY_OUT = """
  call void @polly_copyFromDeviceToHost(i8* %out.array, i8* %out, i64 560)
  call void @polly_freeDeviceMemory(i8* %in.array)
  call void @polly_freeDeviceMemory(i8* %out.array)
  call void @polly_freeDeviceMemory(i8* %unused.array)
"""


def string(name, text):
    """A global, and the typed pointer to it."""
    kind, escaped = f"[{len(text) + 1} x i8]", text.replace("\n", "\\0A")
    pointer = f"i8* getelementptr inbounds ({kind}, {kind}* @{name}, i32 0, i32 0)"
    return f'@{name} = private unnamed_addr constant {kind} c"{escaped}\\00"\n', pointer


def program(year, managed):
    name = "kernel_0" if year == 2017 else "FUNC_scale_SCOP_0_KERNEL_0"
    (code, code_pointer) = string(name, PTX.replace("NAME", name))
    (label, label_pointer) = string(f"{name}_name", name)
    suffix = "" if managed else ".device"
    values = [("i8*", f"%in{suffix}"), ("i8*", f"%out{suffix}"), ("i64", "70"), ("i64", "1")]
    values += [("i32", "8")] * 4 * (year == 2017)
    table = f"[{len(values)} x i8*]"
    stores = "".join(
        f"""
  %param.{n} = alloca {kind}
  store {kind} {value}, {kind}* %param.{n}
  %slot.{n} = getelementptr {table}, {table}* %params, i64 0, i64 {n}
  %untyped.{n} = bitcast {kind}* %param.{n} to i8*
  store i8* %untyped.{n}, i8** %slot.{n}"""
        for n, (kind, value) in enumerate(values)
    )
    scale = f"""
define void @scale(i8* %in, i8* %out) {{
  %params = alloca {table}
  %params.untyped = bitcast {table}* %params to i8*
  %context = call i8* @polly_initContext{"" if year == 2017 else "CUDA"}()
  {"" if managed else COPY_IN}{stores}
  %kernel = call i8* @polly_getKernel({code_pointer}, {label_pointer})
  call void @polly_launchKernel(i8* %kernel, i32 3, i32 1, i32 32, i32 1, i32 1,
                                i8* %params.untyped)
  call void @polly_freeKernel(i8* %kernel)
  {"call void @polly_synchronizeDevice()" if managed else COPY_OUT}
  call void @polly_freeContext(i8* %context)
  ret void
}}"""
    heap = ("polly_mallocManaged", "polly_freeManaged") if managed else ("malloc", "free")
    return code + label + DECLARATIONS + scale + MAIN.format(malloc=heap[0], free=heap[1])


CONVENTIONS = pytest.mark.parametrize(
    ("year", "is_managed"), [(2017, False), (2019, False), (2019, True)]
)


@pytest.mark.skipif(ptx.ptxas() is None, reason="needs ptxas")
def test_todays_assembler_takes_the_old_ptx(tmp_path):
    (tmp_path / "old.ptx").write_text(PTX)
    subprocess.run([ptx.ptxas(), "-arch=sm_90", "old.ptx"], cwd=tmp_path, check=True)


@CONVENTIONS
def test_compiled(run, libcuda, tmp_path, year, is_managed):
    module = llvm.parse(program(year, is_managed))
    (tmp_path / "host.o").write_bytes(llvm.emit_object(module, llvm.host_machine(module)))
    subprocess.run(["cc", "-shared", "host.o", "-o", "host.so"], cwd=tmp_path, check=True)
    outcome = run("main_of", tmp_path / "host.so", device=libcuda)
    assert (outcome.words, outcome.stats["launches"]) == (["100", "7000"], 2)


@pytest.mark.gpu
@CONVENTIONS
def test_under_lli(year, is_managed):
    variables = {"POLLY_DEVICE": "cuda", "POLLY_MANAGED_BACKING": "pinned"}
    done = command("lli-py", "-polly-target=cpu", "-", stdin=program(year, is_managed), **variables)
    assert done.stdout == "100 7000\n"
