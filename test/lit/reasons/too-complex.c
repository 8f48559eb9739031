// The remark says which limit was passed.

// REQUIRES: clang
// RUN: %cc_ir -g %s | opt-py -disable-output -pass-remarks-missed=polly -pass-remarks-output=%t.yaml 2> %t.txt
// RUN: FileCheck %s < %t.txt
// RUN: grep -q "Name: *TooComplex$" %t.yaml

void f(int n, double *a, int *p) {
  for (int i = 0; i < n; i++)
    // CHECK: too-complex.c:11:{{.*}} subscripts of 'a' have more than 8 different offsets
    a[i + p[0]] = a[i + p[1]] = a[i + p[2]] = a[i + p[3]] = a[i + p[4]] = a[i + p[5]] = a[i + p[6]] = a[i + p[7]] = a[i + p[8]] = a[i + p[9]] = a[i + p[10]] = a[i + p[11]] = a[i + p[12]] = a[0];
}
