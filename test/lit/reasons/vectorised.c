// IR that has been through LLVM's vectoriser gets the flags that prevent it.

// REQUIRES: clang
// RUN: %clang -O2 -g -S -emit-llvm -o - %s | opt-py -disable-output -pass-remarks-missed=polly -pass-remarks-output=%t.yaml 2> %t.txt
// RUN: FileCheck %s < %t.txt
// RUN: grep -q "Name: *Vectorised$" %t.yaml

void f(double *a) {
  // CHECK: vectorised.c:{{.*}} already been vectorised; compile it with -fno-vectorize
  for (int i = 0; i < 1024; i++) a[i] *= 2;
}
