// Each iteration follows a pointer of its own.

// REQUIRES: clang
// RUN: %cc_ir -g %s | opt-py -disable-output -pass-remarks-missed=polly -pass-remarks-output=%t.yaml 2> %t.txt
// RUN: FileCheck %s < %t.txt
// RUN: grep -q "Name: *VariantBase$" %t.yaml

void f(int n, double **cells, double *which) {
  for (int i = 0; i < n; i++)
    // CHECK: variant-base.c:11:{{.*}} goes through a pointer that depends on data read from 'cells'
    *cells[(int)which[i] & 7] = i;
}
