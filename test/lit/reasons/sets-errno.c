// Kernels do not set errno, so a loop stays on the CPU if the program looks at it afterwards.

// REQUIRES: clang
// RUN: %cc_ir -g %s | opt-py -disable-output -pass-remarks-missed=polly -pass-remarks-output=%t.yaml 2> %t.txt
// RUN: FileCheck %s < %t.txt
// RUN: grep -q "Name: *SetsErrno$" %t.yaml

#include <errno.h>
#include <math.h>
#include <stdio.h>

static void logarithms(int n, double *a) {
  // CHECK: sets-errno.c:14:{{.*}} calls 'log', and the program then reads errno
  for (int i = 0; i < n; i++) a[i] = log(a[i]);
}

static int failed(void) { return errno != 0; }

int checked(int n, double *a) {
  errno = 0;
  logarithms(n, a);
  return failed();
}

// CHECK-NOT: remark
void saved(int n, double *a) {
  for (int i = 0; i < n; i++) a[i] = sqrt(a[i]);
  if (!fopen("roots", "w")) perror("roots");
}
