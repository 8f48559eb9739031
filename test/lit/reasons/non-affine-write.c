// The remark names the array, and what its subscript depends on.

// REQUIRES: clang
// RUN: %cc_ir -g %s | opt-py -disable-output -pass-remarks-missed=polly -pass-remarks-output=%t.yaml 2> %t.txt
// RUN: FileCheck %s < %t.txt
// RUN: grep -q "Name: *NonAffineWrite$" %t.yaml

void f(int n, double *a, double *place) {
  // CHECK: non-affine-write.c:10:{{.*}} writes 'a' at a subscript that depends on data read from 'place'
  for (int i = 0; i < n; i++) a[(int)place[i]] += i;
  // CHECK: non-affine-write.c:12:{{.*}} writes 'a' at a subscript that depends on a product of values
  for (int i = 0; i < n; i++) a[i * i] = a[0] + a[(int)place[i] & 7];
}
