// The remark names the variable that carries the dependence.

// REQUIRES: clang
// RUN: %cc_ir -g %s | opt-py -disable-output -pass-remarks-missed=polly -pass-remarks-output=%t.yaml 2> %t.txt
// RUN: FileCheck %s < %t.txt
// RUN: grep -q "Name: *NoParallelism$" %t.yaml

void recurrence(int n, double *a) {
  // CHECK: no-parallelism.c:10:{{.*}} iterations depend on each other through 'a'{{$}}
  for (int i = 1; i < n; i++) a[i] = a[i - 1] * 2;
}

double product(int n, double *a) {
  double all = 1;
  // CHECK: no-parallelism.c:16:{{.*}} through 'all'; {{.*}} only where it may be reordered (-polly-acc-fastmath
  for (int i = 0; i < n; i++) all *= a[i];
  return all;
}
