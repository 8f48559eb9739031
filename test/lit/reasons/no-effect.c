// A loop whose results nobody uses.

// REQUIRES: clang
// RUN: %cc_ir -g %s | opt-py -disable-output -pass-remarks-missed=polly -pass-remarks-output=%t.yaml 2> %t.txt
// RUN: FileCheck %s < %t.txt
// RUN: grep -q "Name: *NoEffect$" %t.yaml

void f(int n, double *a) {
  double sum = 0;
  // CHECK: no-effect.c:11:{{.*}} computes nothing that is used afterwards
  for (int i = 0; i < n; i++) sum += a[i];
}
