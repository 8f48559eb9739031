// The remark names the function, and says why it was not inlined.

// REQUIRES: clang
// RUN: %cc_ir -g %s | opt-py -disable-output -pass-remarks-missed=polly -pass-remarks-output=%t.yaml 2> %t.txt
// RUN: FileCheck %s < %t.txt
// RUN: grep -q "Name: *UnknownCall$" %t.yaml

double elsewhere(double);
__attribute__((noinline)) double kept(double x) { return x + 1; }
int steps(int k) { return k < 2 ? 1 : steps(k - 1) + steps(k - 2); }

void f(int n, double *a, double (*pointer)(double)) {
  // CHECK: unknown-call.c:14:{{.*}} calls 'elsewhere', which cannot run on the GPU; move the call
  for (int i = 0; i < n; i++) a[i] = elsewhere(a[i]);
  // CHECK: unknown-call.c:16:{{.*}} calls 'kept', which was not inlined: its attributes forbid that
  for (int i = 0; i < n; i++) a[i] = kept(a[i]);
  // CHECK: unknown-call.c:18:{{.*}} calls 'steps', which was not inlined: it is recursive
  for (int i = 0; i < n; i++) a[i] = steps(i);
  // CHECK: unknown-call.c:20:{{.*}} calls a function through a pointer
  for (int i = 0; i < n; i++) a[i] = pointer(a[i]);
}
