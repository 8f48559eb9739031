// A counted loop that data can end early.

// REQUIRES: clang
// RUN: %cc_ir -g %s | opt-py -disable-output -pass-remarks-missed=polly -pass-remarks-output=%t.yaml 2> %t.txt
// RUN: FileCheck %s < %t.txt
// RUN: grep -q "Name: *DataDependentExit$" %t.yaml

void f(int n, double *a, double *b) {
  for (int i = 0; i < n; i++) {
    // CHECK: data-dependent-exit.c:11:{{.*}} can stop early, on a test of data read from 'b'
    if (b[i] < 0) break;
    a[i] = b[i];
  }
}
