// A guard that could never pass is a remark, not a kernel.

// REQUIRES: clang
// RUN: %cc_ir -g %s | opt-py -disable-output -pass-remarks-missed=polly -pass-remarks-output=%t.yaml 2> %t.txt
// RUN: FileCheck %s < %t.txt
// RUN: grep -q "Name: *AssumptionNeverHolds$" %t.yaml

void f(int *a) {
  // CHECK: assumption-never-holds.c:10:{{.*}} each time it runs, it changes '{{.*}}', on which its bounds or addresses depend
  for (int i = 0; i < a[0]; i++) a[i] = 7;
}
