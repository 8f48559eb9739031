// Without libdevice, only the loop that needs it stays behind.

// REQUIRES: clang
// RUN: %cc_ir -g %s | opt-py -disable-output -pass-remarks-missed=polly -pass-remarks-output=%t.yaml -polly-acc-libdevice=%t.missing 2> %t.txt
// RUN: FileCheck %s < %t.txt
// RUN: grep -q "Name: *NoLibdevice$" %t.yaml

double sin(double), sqrt(double);

void f(int n, double *a) {
  // CHECK: no-libdevice.c:12:{{.*}} calls 'sin', which needs NVIDIA's libdevice; install the 'math' extra
  for (int i = 0; i < n; i++) a[i] = sin(a[i]);
  // CHECK-NOT: remark
  for (int i = 0; i < n; i++) a[i] = sqrt(a[i]);
}
