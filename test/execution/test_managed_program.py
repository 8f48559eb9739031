"""A program that allocates with CUDA's runtime API, under lli-py and called from Python."""

import json

import numpy as np

import gpujit
import passes
from support import command, compile_c

PROGRAM = """
#include <stdio.h>
int cudaMallocManaged(void *out, size_t bytes, unsigned flags);
int cudaFree(void *memory), cudaDeviceSynchronize(void);

void triple(int *target, int *source) {
  for (int i = 0; i < 50; i++)
    target[i] = 3 * source[i];
}

int main(void) {
  int *source, *target;
  if (cudaMallocManaged(&source, 200, 1) || cudaMallocManaged(&target, 200, 1))
    return 2;
  for (int i = 0; i < 50; i++)
    scanf("%d", &source[i]);
  triple(target, source);
  int status = cudaDeviceSynchronize();
  for (int i = 0; i < 50; i++)
    printf("%d ", target[i]);
  return status | cudaFree(source) | cudaFree(target) | cudaFree(NULL);
}
"""


def test_lli_runs_it(device, managed, tmp_path):
    (program := tmp_path / "program.ll").write_text(compile_c(PROGRAM))
    flags = ["-polly-acc-mincompute=0", f"-polly-acc-codegen-managed-memory={managed}"]
    numbers = " ".join(map(str, range(50)))
    done = command("lli-py", *flags, program, stdin=numbers, POLLY_STATS=tmp_path / "stats.json")
    assert done.stdout.split() == [str(3 * i) for i in range(50)]
    assert ("emulator" in done.stderr) == (device == "emulator")
    stats = json.loads((tmp_path / "stats.json").read_text())
    assert stats["launches"] == 1
    assert stats["bytes_to_device"] == stats["bytes_to_host"] == (0 if managed else 200)


def test_python_calls_its_function(device, managed):
    options = passes.Options(managed_memory=managed, min_compute=0, emulate=device == "emulator")
    result = passes.offload(compile_c(PROGRAM), options)
    empty = gpujit.managed_empty if managed else np.empty
    source, target = empty(50, "int32"), empty(50, "int32")
    source[:], target[:] = range(50), -1
    before = gpujit.stats()["launches"]
    with gpujit.load(result) as library:
        library.triple(target, source)
    assert target.tolist() == [3 * i for i in range(50)]
    assert gpujit.stats()["launches"] == before + 1
