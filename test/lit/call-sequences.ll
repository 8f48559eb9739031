; The runtime calls of a simple loop, in both modes.

; RUN: opt-py -polly-acc-codegen-managed-memory < %s | FileCheck %s --check-prefix=MANAGED
; RUN: opt-py -S -polly-process-unprofitable -polly-acc-mincompute=0 -polly-target=gpu \
; RUN:   -polly-codegen-ppcg -polly-acc-codegen-managed-memory < %s > %t.ll
; RUN: FileCheck %s --check-prefix=MANAGED < %t.ll
; RUN: FileCheck %s --check-prefix=NO-COPY < %t.ll
; RUN: opt-py %s | FileCheck %s --check-prefix=COPY

; MANAGED:     call {{.*}}@polly_beginRegion(
; MANAGED:     call ptr @polly_initContext()
; MANAGED-NEXT: store ptr {{.*}}, ptr %polly_launch_0_param_0
; MANAGED-NEXT: store ptr %polly_launch_0_param_0, ptr %polly_launch_0_params
; MANAGED-NEXT: store ptr {{.*}}, ptr %polly_launch_0_param_1
; MANAGED-NEXT: getelementptr i8, ptr %polly_launch_0_params, i64 8
; MANAGED-NEXT: store ptr %polly_launch_0_param_1
; MANAGED-NEXT: call ptr @polly_getKernel(ptr @kernel_0, ptr @kernel_0_name)
; MANAGED-NEXT: call void @polly_launchKernel(ptr {{[^,]*}}, i32 2, i32 1, i32 32, i32 1, i32 1, ptr
; MANAGED-NEXT: call void @polly_freeKernel(
; MANAGED-NEXT: call void @polly_synchronizeDevice()
; MANAGED-NEXT: call void @polly_freeContext(
; MANAGED:     call {{.*}}@polly_endRegion(

; NO-COPY-NOT: {{call .*@polly_(copy|allocateMemoryForDevice|freeDeviceMemory)}}

; The source is copied in, and the target, which is overwritten, only out.
; COPY:     call {{.*}}@polly_beginRegion(
; COPY:     call ptr @polly_initContext()
; COPY:     call ptr @polly_allocateMemoryForDevice(i64 200)
; COPY:     call ptr @polly_allocateMemoryForDevice(i64 200)
; COPY:     call void @polly_copyFromHostToDevice({{.*}}, i64 200)
; COPY-NOT: @polly_copy
; COPY:     call ptr @polly_getKernel(ptr @kernel_0, ptr @kernel_0_name)
; COPY:     call void @polly_launchKernel(ptr {{[^,]*}}, i32 2, i32 1, i32 32, i32 1, i32 1, ptr
; COPY:     call void @polly_freeKernel(
; COPY:     call void @polly_copyFromDeviceToHost({{.*}}, i64 200)
; COPY-NOT: @polly_copy
; COPY:     call void @polly_freeDeviceMemory(
; COPY:     call void @polly_freeDeviceMemory(
; COPY:     call void @polly_freeContext(
; COPY:     call {{.*}}@polly_endRegion(

; Typed pointers and no triple, as in IR written for Polly.
define void @triple(i32* %target, i32* %source) {
start:
  br label %test

test:
  %i = phi i64 [ 0, %start ], [ %next, %step ]
  %more = icmp ne i64 %i, 50
  br i1 %more, label %step, label %done

step:
  %from = getelementptr inbounds i32, i32* %source, i64 %i
  %to = getelementptr inbounds i32, i32* %target, i64 %i
  %old = load i32, i32* %from
  %new = mul nsw i32 %old, 3
  store i32 %new, i32* %to
  %next = add nuw nsw i64 %i, 1
  br label %test

done:
  ret void
}

; So few bytes are not kept on the device from one call to the next.
define void @twice(i32* %target, i32* %source) {
  call void @triple(i32* %target, i32* %source)
  call void @triple(i32* %source, i32* %target)
  ret void
}
