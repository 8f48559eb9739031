// A loop that cannot be offloaded keeps working beside one that is, and a remark gives its line.

// REQUIRES: clang
// RUN: %cc_ir -g %s > %t.ll
// RUN: opt-py -disable-output -pass-remarks=polly %t.ll 2>&1 | FileCheck %s --check-prefix=PASSED
// RUN: opt-py -disable-output -pass-remarks-missed=polly %t.ll 2>&1 | FileCheck %s --check-prefix=MISSED
// RUN: env POLLY_STATS=%t.json lli-py -polly-acc-mincompute=0 %t.ll | FileCheck %s
// RUN: FileCheck %s --check-prefix=STATS < %t.json

#include <stdio.h>

int squares[100];

void fill(void) {
  // PASSED: remark: {{.*}}loop-left-on-cpu.c:16:
  for (int i = 0; i < 100; i++) squares[i] = i * i;
}

int main(void) {
  fill();
  // MISSED: remark: {{.*}}loop-left-on-cpu.c:22:{{.*}}printf
  for (int i = 0; i < 100; i++) printf("%d\n", squares[i]);
}

// CHECK: 9604
// CHECK-NEXT: 9801
// STATS: "launches": 1,
