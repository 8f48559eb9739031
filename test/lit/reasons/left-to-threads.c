// Each thread of an OpenMP region keeps a result of its own.

// REQUIRES: clang
// RUN: %cc_ir -g -fopenmp %s | opt-py -disable-output -pass-remarks-missed=polly -pass-remarks-output=%t.yaml 2> %t.txt
// RUN: FileCheck %s < %t.txt
// RUN: grep -q "Name: *LeftToThreads$" %t.yaml

void f(int n, double *a, double *total) {
#pragma omp parallel
  {
    double own = 0;
    // CHECK: left-to-threads.c:13:{{.*}} OpenMP's threads run it, and its parallel region has each thread call '__kmpc_critical'
#pragma omp for
    for (int i = 0; i < n; i++) own += a[i];
#pragma omp critical
    *total += own;
  }
}
