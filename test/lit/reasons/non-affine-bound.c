// The remark says what the bound depends on.

// REQUIRES: clang
// RUN: %cc_ir -g %s | opt-py -disable-output -pass-remarks-missed=polly -pass-remarks-output=%t.yaml 2> %t.txt
// RUN: FileCheck %s < %t.txt
// RUN: grep -q "Name: *NonAffineBound$" %t.yaml

void f(int n, double *a) {
  // CHECK: non-affine-bound.c:10:{{.*}} number of its iterations depends on 'i', which does not change by a fixed step
  for (int i = 1; i < n; i *= 2) a[i] = 0;
  // CHECK: non-affine-bound.c:12:{{.*}} depends on the floating-point variable 'x'
  for (double x = 0; x < 1; x += 0.001) *a++ = x;
  // CHECK: non-affine-bound.c:14:{{.*}} depends on data read from 'a'
  for (int i = 0; a[i] > 0; i++) a[i] = 1;
  // CHECK: non-affine-bound.c:16:{{.*}} depends on 'i', an integer of more than 64 bits
  for (__int128 i = 0; i < n; i++) a[i] = 2;
}
