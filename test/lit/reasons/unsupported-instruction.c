// Instructions that a kernel cannot have are named as the source has them.

// REQUIRES: clang
// RUN: %cc_ir -g %s | opt-py -disable-output -pass-remarks-missed=polly -pass-remarks-output=%t.yaml 2> %t.txt
// RUN: FileCheck %s < %t.txt
// RUN: grep -q "Name: *UnsupportedInstruction$" %t.yaml

void f(int n, int m, double *a) {
  // CHECK: unsupported-instruction.c:10:{{.*}} has inline assembly
  for (int i = 0; i < n; i++) __asm__ volatile("" : "+r"(a[i]));
  // CHECK: unsupported-instruction.c:12:{{.*}} has an array of run-time size; declare it before the loop
  for (int i = 0; i < n; i++) { double row[m]; row[0] = i; a[i] = row[0]; }
  // CHECK: unsupported-instruction.c:14:{{.*}} has a memmove within 'a'
  for (int i = 0; i < n; i++) __builtin_memmove(a + i * m, a + i * m + 1, m * sizeof *a);
}
