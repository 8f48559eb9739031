// Accesses whose order is visible stay on the CPU.

// REQUIRES: clang
// RUN: %cc_ir -g %s | opt-py -disable-output -pass-remarks-missed=polly -pass-remarks-output=%t.yaml 2> %t.txt
// RUN: FileCheck %s < %t.txt
// RUN: grep -q "Name: *VolatileOrAtomic$" %t.yaml

void f(int n, volatile int *a, _Atomic int *total) {
  // CHECK: volatile-or-atomic.c:10:{{.*}} has a volatile access
  for (int i = 0; i < n; i++) a[i] = i;
  // CHECK: volatile-or-atomic.c:12:{{.*}} has an atomic operation
  for (int i = 0; i < n; i++) *total += i;
}
