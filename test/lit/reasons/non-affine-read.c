// A lookup needs a range, and following the advice gives it one.

// REQUIRES: clang
// RUN: %cc_ir -g %s | opt-py -disable-output -pass-remarks-missed=polly -pass-remarks-output=%t.yaml 2> %t.txt
// RUN: FileCheck %s < %t.txt
// RUN: grep -q "Name: *NonAffineRead$" %t.yaml

void unbounded(int n, double *a, double *table, double *place) {
  // CHECK: non-affine-read.c:10:{{.*}} reads 'table' at a subscript that depends on data read from 'place'
  for (int i = 0; i < n; i++) a[i] = table[(int)place[i]];
}

// CHECK-NOT: remark
void tested(int n, int m, double *a, double *table, double *place) {
  for (int i = 0; i < n; i++) {
    int k = place[i];
    if (k >= 0 && k < m) a[i] = table[k];
  }
}
