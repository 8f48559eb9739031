// A remark says when bits may differ, and one flag keeps such loops on the CPU.

// REQUIRES: clang
// RUN: %cc_ir -g -fopenmp-simd %s > %t.ll
// RUN: opt-py %t.ll -disable-output -pass-remarks=polly 2>&1 | FileCheck %s
// RUN: opt-py %t.ll -disable-output -polly-acc-require-same-bits -pass-remarks-missed=polly -pass-remarks-output=%t.yaml 2>&1 | FileCheck %s --check-prefix=KEPT
// RUN: grep -q "Name: *BitsMayDiffer$" %t.yaml
// RUN: %cc_ir -g -freciprocal-math %s | opt-py -disable-output -pass-remarks=polly 2>&1 | FileCheck %s --check-prefix=RECIPROCAL
// RUN: %cc_ir -g --target=aarch64-linux-gnu %s | opt-py -disable-output -pass-remarks=polly 2>&1 | FileCheck %s --check-prefix=ARM

double tanh(double), exp(double);

void squash(int n, double *a) {
  // CHECK: may differ from the plain build's, because kernels take 'tanh' from NVIDIA's libdevice
  // KEPT: -polly-acc-require-same-bits is given, and kernels take 'tanh'
  for (int i = 0; i < n; i++) a[i] = tanh(a[i]);
}

void decay(int n, double *a, double by) {
  // CHECK-NEXT: loop offloaded to the GPU (kernel_1){{$}}
  // RECIPROCAL: multiply by a reciprocal
  for (int i = 0; i < n; i++) a[i] = exp(a[i]) / by;
}

void rows(int n, double a[n][n], double *restrict x, double *restrict y) {
  // CHECK-NEXT: 'omp simd' or a vectorise hint
  // KEPT-NEXT: 'omp simd' or a vectorise hint
  // ARM: this target's vectoriser may unfuse
  for (int i = 0; i < n; i++) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int j = 0; j < n; j++) sum += a[i][j] * x[j];
    y[i] = sum;
  }
}
