// A nest that cannot fill one warp.

// REQUIRES: clang
// RUN: %cc_ir -g %s | opt-py -disable-output -pass-remarks-missed=polly -pass-remarks-output=%t.yaml 2> %t.txt
// RUN: FileCheck %s < %t.txt
// RUN: grep -q "Name: *Unprofitable$" %t.yaml

void f(double *a) {
  // CHECK: unprofitable.c:10:{{.*}} too small ever to pay for a kernel launch; -polly-process-unprofitable
  for (int i = 0; i < 8; i++) a[i] = i;
}
