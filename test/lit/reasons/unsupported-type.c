// The type has its C name.

// REQUIRES: clang
// RUN: %cc_ir -g %s | opt-py -disable-output -pass-remarks-missed=polly -pass-remarks-output=%t.yaml 2> %t.txt
// RUN: FileCheck %s < %t.txt
// RUN: grep -q "Name: *UnsupportedType$" %t.yaml

void f(int n, long double *a) {
  // CHECK: unsupported-type.c:10:{{.*}} computes with the type 'long double'
  for (int i = 0; i < n; i++) a[i] *= 2;
}
