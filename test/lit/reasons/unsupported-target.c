// Kernels share the host's layout of data, so that must be one the GPU has.

// REQUIRES: clang
// RUN: %cc_ir -g --target=i686-linux-gnu %s | opt-py -disable-output -pass-remarks-missed=polly -pass-remarks-output=%t.yaml 2> %t.txt
// RUN: FileCheck %s < %t.txt
// RUN: grep -q "Name: *UnsupportedTarget$" %t.yaml

void f(int n, double *a) {
  // CHECK: unsupported-target.c:10:{{.*}} target is not little-endian with 64-bit pointers
  for (int i = 0; i < n; i++) a[i] = i;
}
