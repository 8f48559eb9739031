// Jumps that break the nesting of loops.

// REQUIRES: clang
// RUN: %cc_ir -g %s | opt-py -disable-output -pass-remarks-missed=polly -pass-remarks-output=%t.yaml 2> %t.txt
// RUN: FileCheck %s < %t.txt
// RUN: grep -q "Name: *IrregularControlFlow$" %t.yaml

void out_of_two(int n, int k, int i, int j, double a[n][n]) {
  // CHECK: irregular-control-flow.c:{{.*}} control flow is irregular: a {{.*}}goto leaves it
  for (i = 0; i < n; i++)
    for (j = 0; j < n; j++) {
      if (i + j == k) goto end;
      a[i][j] = 1;
    }
  a[0][0] = 2;
end:;
}

void for_ever(double *a) {
  // CHECK: irregular-control-flow.c:21:{{.*}} it never ends
  for (;;) a[0] += 1;
}
