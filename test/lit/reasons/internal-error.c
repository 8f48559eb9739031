// A fault in the compiler leaves the loop on the CPU, unless its self-checks are on.

// REQUIRES: clang
// RUN: %cc_ir -g %s > %t.ll
// RUN: %python %S/../Inputs/faulty-opt.py -disable-output -pass-remarks-missed=polly -pass-remarks-output=%t.yaml %t.ll 2>&1 | FileCheck %s
// RUN: grep -q "Name: *InternalError$" %t.yaml
// RUN: not %python %S/../Inputs/faulty-opt.py -disable-output -polly-codegen-verify %t.ll

void f(int n, double *a) {
  // CHECK: internal-error.c:11:{{.*}} because of an internal error in opt-py: ZeroDivisionError
  for (int i = 0; i < n; i++) a[i] = i;
}
