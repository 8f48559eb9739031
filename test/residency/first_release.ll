; Written by the first release, with -polly-acc-emulate, for the function below. Do not regenerate it:
; it has descriptors of version 1 without flags, seven counts of work, and no announced clocks.
;
;   void relax(long steps, long n, double *x, void (*look)(double *)) {
;     for (long step = 0; step < steps; step++) {
;       for (long i = 0; i < n; i++)
;         x[i] = 0.5 * x[i] + 1;
;       if (x[0] > 100)
;         look(x);
;     }
;   }
; ModuleID = '<string>'
source_filename = "p.c"
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
target triple = "x86_64-pc-linux-gnu"

@__dso_handle = extern_weak hidden global i8
@polly_module = private global { i32, i32, ptr, ptr, ptr } { i32 1, i32 1, ptr @polly_kernels, ptr @__dso_handle, ptr null }
@kernel_0 = private constant [852 x i8] c".version 5.0\0A.target sm_60\0A.address_size 64\0A.visible .entry kernel_0(\0A\09.param .u64 .ptr .global .align 1 kernel_0_param_0,\0A\09.param .u64 kernel_0_param_1,\0A\09.param .u64 kernel_0_param_2\0A)\0A.maxntid 256\0A{\0A\09.reg .pred \09%p<4>;\0A\09.reg .b32 \09%r<3>;\0A\09.reg .b64 \09%rd<12>;\0A\09ld.param.b64 \09%rd3, [kernel_0_param_1];\0A\09mov.u32 \09%r1, %tid.x;\0A\09ld.param.b64 \09%rd4, [kernel_0_param_2];\0A\09mov.u32 \09%r2, %ctaid.x;\0A\09cvt.u64.u32 \09%rd5, %r2;\0A\09cvt.u64.u32 \09%rd6, %r1;\0A\09mad.lo.s64 \09%rd7, %rd4, %rd5, %rd6;\0A\09setp.lt.s64 \09%p1, %rd7, 0;\0A\09setp.le.s64 \09%p2, %rd3, %rd7;\0A\09or.pred \09%p3, %p1, %p2;\0A\09@%p3 bra \09$L__BB0_2;\0A\09ld.param.b64 \09%rd2, [kernel_0_param_0];\0A\09shl.b64 \09%rd8, %rd7, 3;\0A\09add.s64 \09%rd1, %rd2, %rd8;\0A\09ld.global.b64 \09%rd9, [%rd1];\0A\09mul.rn.f64 \09%rd10, %rd9, 0d3FE0000000000000;\0A\09add.rn.f64 \09%rd11, %rd10, 0d3FF0000000000000;\0A\09st.global.b64 \09[%rd1], %rd11;\0A$L__BB0_2:\0A\09ret;\0A}\0A\00"
@kernel_0_name = private constant [9 x i8] c"kernel_0\00"
@kernel_0_variants = private constant [1 x { ptr, ptr, i32, i32 }] [{ ptr, ptr, i32, i32 } { ptr @kernel_0, ptr @kernel_0_twin, i32 60, i32 0 }]
@kernel_0_params = private constant [3 x i32] [i32 8, i32 8, i32 8]
@polly_region_0_function = private constant [6 x i8] c"relax\00"
@polly_region_0_file = private constant [1 x i8] zeroinitializer
@polly_region_0 = private global { ptr, ptr, ptr, i32, i32, i32, i32, i32, ptr } { ptr @polly_module, ptr @polly_region_0_function, ptr @polly_region_0_file, i32 0, i32 0, i32 0, i32 1, i32 0, ptr null }
@polly_region_0.limit = private global i64 0
@polly_kernels = private constant [1 x { ptr, ptr, ptr, i32, i32, i32 }] [{ ptr, ptr, ptr, i32, i32, i32 } { ptr @kernel_0_name, ptr @kernel_0_variants, ptr @kernel_0_params, i32 1, i32 3, i32 0 }]

; Function Attrs: nounwind uwtable
define dso_local void @relax(i64 noundef %arg, i64 noundef %arg13, ptr noundef %arg14, ptr noundef %arg15) #0 {
bb:
  %polly.resident = alloca ptr, align 8
  store ptr null, ptr %polly.resident, align 8
  %polly.0.residence = alloca ptr, align 8
  br label %bb16

bb16:                                             ; preds = %bb30, %bb
  %.012 = phi i64 [ 0, %bb ], [ %i31, %bb30 ]
  %i = icmp slt i64 %.012, %arg
  br i1 %i, label %.preheader, label %bb32

.preheader:                                       ; preds = %bb16
  br label %polly.0.guard

polly.0.guard:                                    ; preds = %.preheader
  %polly.0.v = load ptr, ptr %polly.resident, align 8
  %polly.0.v.1 = icmp eq ptr %polly.0.v, null
  %polly.0.v.2 = call i1 @llvm.expect.i1(i1 %polly.0.v.1, i1 true)
  br i1 %polly.0.v.2, label %polly.0.passed, label %polly.0.weigh

polly.0.passed:                                   ; preds = %polly.0.guard
  %polly.0.p_arg13 = freeze i64 %arg13
  %polly.0.v.4 = or i64 0, %polly.0.p_arg13
  %polly.0.v.5 = load atomic i64, ptr @polly_region_0.limit monotonic, align 8
  %polly.0.v.6 = icmp ult i64 %polly.0.v.4, %polly.0.v.5
  %polly.0.v.7 = call i1 @llvm.expect.i1(i1 %polly.0.v.6, i1 true)
  %polly.0.v.8 = xor i1 %polly.0.v.7, true
  br i1 %polly.0.v.8, label %polly.0.passed.1, label %polly.0.original

polly.0.passed.1:                                 ; preds = %polly.0.passed
  %polly.0.v.10 = call preserve_mostcc i1 @polly_region_0.is_small(i64 %polly.0.p_arg13)
  br i1 %polly.0.v.10, label %polly.0.original, label %polly.0.weigh

polly.0.weigh:                                    ; preds = %polly.0.passed.1, %polly.0.guard
  %polly.0.v.12 = load ptr, ptr %polly.resident, align 8
  store ptr %polly.0.v.12, ptr %polly.0.residence, align 8
  %polly.0.v.14 = call preserve_mostcc i1 @polly_region_0.offload(i64 %arg13, ptr %arg14, ptr %polly.0.residence)
  %polly.0.v.15 = load ptr, ptr %polly.0.residence, align 8
  store ptr %polly.0.v.15, ptr %polly.resident, align 8
  br i1 %polly.0.v.14, label %polly.0.done, label %polly.0.original

polly.0.done:                                     ; preds = %polly.0.weigh
  br label %bb25

polly.0.original:                                 ; preds = %polly.0.weigh, %polly.0.passed.1, %polly.0.passed
  br label %bb17

bb17:                                             ; preds = %bb19, %polly.0.original
  %.0 = phi i64 [ %i24, %bb19 ], [ 0, %polly.0.original ]
  %i18 = icmp slt i64 %.0, %arg13
  br i1 %i18, label %bb19, label %bb25

bb19:                                             ; preds = %bb17
  %i20 = getelementptr inbounds double, ptr %arg14, i64 %.0
  %i21 = load double, ptr %i20, align 8
  %i22 = call double @llvm.fmuladd.f64(double 5.000000e-01, double %i21, double 1.000000e+00)
  %i23 = getelementptr inbounds double, ptr %arg14, i64 %.0
  store double %i22, ptr %i23, align 8
  %i24 = add nsw i64 %.0, 1
  br label %bb17, !llvm.loop !4

bb25:                                             ; preds = %bb17, %polly.0.done
  %i26 = getelementptr inbounds double, ptr %arg14, i64 0
  %polly.resident.at0 = call i1 @polly.resident.shareWithHost(ptr %polly.resident, ptr %i26, i64 8, i32 0)
  %i27 = load double, ptr %i26, align 8
  %i28 = fcmp ogt double %i27, 1.000000e+02
  br i1 %i28, label %bb29, label %bb30

bb29:                                             ; preds = %bb25
  %polly.resident.at1 = call i1 @polly.resident.shareWithHost(ptr %polly.resident, ptr null, i64 -1, i32 1)
  call void %arg15(ptr noundef %arg14)
  br label %bb30

bb30:                                             ; preds = %bb29, %bb25
  %i31 = add nsw i64 %.012, 1
  br label %bb16, !llvm.loop !7

bb32:                                             ; preds = %bb16
  %polly.resident.at2 = call i1 @polly.resident.shareWithHost(ptr %polly.resident, ptr null, i64 -1, i32 1)
  ret void
}

; Function Attrs: nocallback nofree nosync nounwind willreturn memory(argmem: readwrite)
declare void @llvm.lifetime.start.p0(ptr captures(none)) #1

; Function Attrs: nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none)
declare double @llvm.fmuladd.f64(double, double, double) #2

; Function Attrs: nocallback nofree nosync nounwind willreturn memory(argmem: readwrite)
declare void @llvm.lifetime.end.p0(ptr captures(none)) #1

; Function Attrs: noinline nounwind
define internal preserve_mostcc i1 @polly_region_0.offload(i64 %arg13, ptr %arg14, ptr %polly.resident) #3 {
polly.0.guard.allocas:
  %polly.0.residence.2 = alloca [8 x i8], align 8
  %polly_launch_0_param_2 = alloca i64, align 8
  %polly_launch_0_param_1 = alloca i64, align 8
  %polly_launch_0_param_0 = alloca ptr, align 8
  %polly_launch_0_params = alloca [3 x ptr], align 8
  %polly.0.residence.1 = alloca [8 x i8], align 8
  %polly.0.arrays = alloca [24 x i8], align 8
  %polly.0.residence = alloca [8 x i8], align 8
  %polly.0.work = alloca [56 x i8], align 8
  %polly.0.uses = alloca [64 x i8], align 8
  br label %polly.0.guard

polly.0.guard:                                    ; preds = %polly.0.guard.allocas
  %polly.0.p_arg13 = freeze i64 %arg13
  %polly.0.p_arg14 = freeze ptr %arg14
  %polly.0.v.1 = ptrtoint ptr %polly.0.p_arg14 to i64
  %polly.0.v.2 = icmp sgt i64 %polly.0.p_arg13, 0
  %polly.0.v.3 = select i1 %polly.0.v.2, i64 %polly.0.p_arg13, i64 0
  %polly.0.v.4 = call { i64, i1 } @llvm.smul.with.overflow.i64(i64 %polly.0.v.3, i64 4)
  %polly.0.v.5 = extractvalue { i64, i1 } %polly.0.v.4, 1
  %polly.0.v.6 = or i1 false, %polly.0.v.5
  %polly.0.v.7 = extractvalue { i64, i1 } %polly.0.v.4, 0
  %polly.0.v.8 = icmp sgt i64 %polly.0.v.7, 99999
  %polly.0.v.9 = or i1 %polly.0.v.8, %polly.0.v.6
  %polly.0.v.10 = load ptr, ptr %polly.resident, align 8
  %polly.0.v.11 = icmp ne ptr %polly.0.v.10, null
  %polly.0.v.12 = or i1 %polly.0.v.9, %polly.0.v.11
  br i1 %polly.0.v.12, label %polly.0.passed, label %polly.0.skip

polly.0.passed:                                   ; preds = %polly.0.guard
  %polly.0.v.14 = icmp sgt i64 %polly.0.p_arg13, 0
  %polly.0.v.15 = xor i1 false, true
  %polly.0.v.16 = and i1 %polly.0.v.14, %polly.0.v.15
  br i1 %polly.0.v.16, label %polly.0.passed.1, label %polly.0.skip

polly.0.passed.1:                                 ; preds = %polly.0.passed
  %polly.0.v.18 = call { i64, i1 } @llvm.smul.with.overflow.i64(i64 %polly.0.p_arg13, i64 8)
  %polly.0.v.19 = extractvalue { i64, i1 } %polly.0.v.18, 1
  %polly.0.v.20 = or i1 false, %polly.0.v.19
  %polly.0.v.21 = extractvalue { i64, i1 } %polly.0.v.18, 0
  %polly.0.v.22 = icmp sge i64 %polly.0.p_arg13, -17592186044416
  %polly.0.v.23 = call { i64, i1 } @llvm.ssub.with.overflow.i64(i64 %polly.0.p_arg13, i64 17592186044415)
  %polly.0.v.24 = extractvalue { i64, i1 } %polly.0.v.23, 1
  %polly.0.v.25 = or i1 %polly.0.v.20, %polly.0.v.24
  %polly.0.v.26 = extractvalue { i64, i1 } %polly.0.v.23, 0
  %polly.0.v.27 = icmp sge i64 0, %polly.0.v.26
  %polly.0.v.28 = and i1 %polly.0.v.22, %polly.0.v.27
  %polly.0.v.29 = xor i1 %polly.0.v.25, true
  %polly.0.v.30 = and i1 %polly.0.v.28, %polly.0.v.29
  br i1 %polly.0.v.30, label %polly.0.passed.2, label %polly.0.skip

polly.0.passed.2:                                 ; preds = %polly.0.passed.1
  %polly.0.v.32 = xor i1 %polly.0.v.25, true
  %polly.0.v.33 = and i1 true, %polly.0.v.32
  br i1 %polly.0.v.33, label %polly.0.passed.3, label %polly.0.skip

polly.0.skip:                                     ; preds = %polly.0.passed.2, %polly.0.passed.1, %polly.0.passed, %polly.0.guard
  %polly.0.v = phi i32 [ 0, %polly.0.guard ], [ 0, %polly.0.passed ], [ 2, %polly.0.passed.1 ], [ 1, %polly.0.passed.2 ]
  %polly.0.v.35 = getelementptr i8, ptr @polly_region_0, i64 40
  %polly.0.v.36 = load atomic i32, ptr %polly.0.v.35 monotonic, align 4
  %polly.0.v.37 = and i32 %polly.0.v.36, 2
  %polly.0.v.38 = icmp ne i32 %polly.0.v.37, 0
  %polly.0.v.39 = xor i1 %polly.0.v.38, true
  br i1 %polly.0.v.39, label %polly.0.passed.4, label %polly.0.declined

polly.0.passed.4:                                 ; preds = %polly.0.skip
  call void @polly_skipRegion(ptr @polly_region_0, i32 %polly.0.v) #8
  br label %polly.0.declined

polly.0.passed.3:                                 ; preds = %polly.0.passed.2
  %polly.0.v.43 = getelementptr i8, ptr %polly.0.p_arg14, i64 0
  store ptr %polly.0.v.43, ptr %polly.0.uses, align 8
  %polly.0.v.45 = getelementptr i8, ptr %polly.0.uses, i64 8
  store i64 %polly.0.v.21, ptr %polly.0.v.45, align 8
  %polly.0.v.47 = getelementptr i8, ptr %polly.0.uses, i64 16
  store i64 0, ptr %polly.0.v.47, align 8
  %polly.0.v.49 = getelementptr i8, ptr %polly.0.uses, i64 24
  store i64 %polly.0.v.21, ptr %polly.0.v.49, align 8
  %polly.0.v.51 = getelementptr i8, ptr %polly.0.uses, i64 32
  store i64 0, ptr %polly.0.v.51, align 8
  %polly.0.v.53 = getelementptr i8, ptr %polly.0.uses, i64 40
  store i64 %polly.0.v.21, ptr %polly.0.v.53, align 8
  %polly.0.v.55 = getelementptr i8, ptr %polly.0.uses, i64 48
  store i64 0, ptr %polly.0.v.55, align 8
  %polly.0.v.57 = getelementptr i8, ptr %polly.0.uses, i64 56
  store ptr null, ptr %polly.0.v.57, align 8
  %polly.0.v.59 = select i1 %polly.0.v.14, i64 %polly.0.p_arg13, i64 0
  %polly.0.v.60 = call { i64, i1 } @llvm.smul.with.overflow.i64(i64 %polly.0.v.59, i64 4)
  %polly.0.v.61 = extractvalue { i64, i1 } %polly.0.v.60, 1
  %polly.0.v.62 = or i1 false, %polly.0.v.61
  %polly.0.v.63 = extractvalue { i64, i1 } %polly.0.v.60, 0
  %polly.0.v.64 = select i1 %polly.0.v.14, i64 1, i64 0
  %polly.0.v.65 = select i1 %polly.0.v.62, i64 4611686018427387904, i64 %polly.0.v.63
  %polly.0.v.66 = select i1 %polly.0.v.62, i64 0, i64 0
  %polly.0.v.67 = select i1 %polly.0.v.62, i64 0, i64 0
  %polly.0.v.68 = select i1 %polly.0.v.62, i64 0, i64 0
  %polly.0.v.69 = select i1 %polly.0.v.62, i64 0, i64 0
  %polly.0.v.70 = select i1 %polly.0.v.62, i64 0, i64 %polly.0.v.64
  %polly.0.v.71 = select i1 %polly.0.v.62, i64 0, i64 0
  store i64 %polly.0.v.65, ptr %polly.0.work, align 8
  %polly.0.v.73 = getelementptr i8, ptr %polly.0.work, i64 8
  store i64 %polly.0.v.66, ptr %polly.0.v.73, align 8
  %polly.0.v.75 = getelementptr i8, ptr %polly.0.work, i64 16
  store i64 %polly.0.v.67, ptr %polly.0.v.75, align 8
  %polly.0.v.77 = getelementptr i8, ptr %polly.0.work, i64 24
  store i64 %polly.0.v.68, ptr %polly.0.v.77, align 8
  %polly.0.v.79 = getelementptr i8, ptr %polly.0.work, i64 32
  store i64 %polly.0.v.69, ptr %polly.0.v.79, align 8
  %polly.0.v.81 = getelementptr i8, ptr %polly.0.work, i64 40
  store i64 %polly.0.v.70, ptr %polly.0.v.81, align 8
  %polly.0.v.83 = getelementptr i8, ptr %polly.0.work, i64 48
  store i64 %polly.0.v.71, ptr %polly.0.v.83, align 8
  %polly.0.v.85 = load ptr, ptr %polly.resident, align 8
  store ptr %polly.0.v.85, ptr %polly.0.residence, align 8
  %polly.0.v.87 = call i32 @polly_chooseDevice(ptr @polly_region_0, ptr %polly.0.work, i32 7, ptr %polly.0.uses, i32 1, ptr %polly.0.residence)
  %polly.0.v.88 = load ptr, ptr %polly.0.residence, align 8
  store ptr %polly.0.v.88, ptr %polly.resident, align 8
  %polly.0.v.90 = icmp ne i32 %polly.0.v.87, 0
  br i1 %polly.0.v.90, label %polly.0.passed.5, label %polly.0.original

polly.0.passed.5:                                 ; preds = %polly.0.passed.3
  %polly.0.v.92 = getelementptr i8, ptr %polly.0.p_arg14, i64 0
  %polly.0.v.93 = trunc i64 3 to i32
  store ptr %polly.0.v.92, ptr %polly.0.arrays, align 8
  %polly.0.v.95 = getelementptr i8, ptr %polly.0.arrays, i64 8
  store i64 %polly.0.v.21, ptr %polly.0.v.95, align 8
  %polly.0.v.97 = getelementptr i8, ptr %polly.0.arrays, i64 16
  store i32 %polly.0.v.93, ptr %polly.0.v.97, align 4
  %polly.0.v.99 = load ptr, ptr %polly.resident, align 8
  store ptr %polly.0.v.99, ptr %polly.0.residence.1, align 8
  %polly.0.v.101 = call i32 @polly_beginResidentRegion(ptr @polly_region_0, ptr %polly.0.arrays, i32 1, ptr %polly.0.uses, i32 1, ptr %polly.0.residence.1) #8
  %polly.0.v.102 = load ptr, ptr %polly.0.residence.1, align 8
  store ptr %polly.0.v.102, ptr %polly.resident, align 8
  %polly.0.v.104 = icmp ne i32 %polly.0.v.101, 0
  br i1 %polly.0.v.104, label %polly.0.passed.6, label %polly.0.declined

polly.0.passed.6:                                 ; preds = %polly.0.passed.5
  %polly.0.v.106 = call ptr @polly_initContext()
  %polly.0.v.107 = getelementptr i8, ptr %polly.0.uses, i64 56
  %polly.0.v.108 = load ptr, ptr %polly.0.v.107, align 8
  %polly.0.v.109 = getelementptr i8, ptr %polly.0.v.108, i64 0
  %polly.0.v.110 = sub i64 %polly.0.p_arg13, 32768
  %polly.0.v.111 = icmp sge i64 0, %polly.0.v.110
  %polly.0.v.112 = select i1 %polly.0.v.111, i64 1, i64 8
  %polly.0.v.113 = mul i64 %polly.0.v.112, 32
  %polly.0.v.114 = add i64 %polly.0.p_arg13, %polly.0.v.113
  %polly.0.v.115 = sub i64 %polly.0.v.114, 1
  %polly.0.v.116 = ashr i64 %polly.0.v.115, 63
  %polly.0.v.117 = xor i64 %polly.0.v.115, %polly.0.v.116
  %polly.0.v.118 = udiv i64 %polly.0.v.117, %polly.0.v.113
  %polly.0.v.119 = xor i64 %polly.0.v.118, %polly.0.v.116
  store ptr %polly.0.v.109, ptr %polly_launch_0_param_0, align 8
  store ptr %polly_launch_0_param_0, ptr %polly_launch_0_params, align 8
  store i64 %polly.0.p_arg13, ptr %polly_launch_0_param_1, align 8
  %polly.0.v.123 = getelementptr i8, ptr %polly_launch_0_params, i64 8
  store ptr %polly_launch_0_param_1, ptr %polly.0.v.123, align 8
  store i64 %polly.0.v.113, ptr %polly_launch_0_param_2, align 8
  %polly.0.v.126 = getelementptr i8, ptr %polly_launch_0_params, i64 16
  store ptr %polly_launch_0_param_2, ptr %polly.0.v.126, align 8
  %polly.0.v.128 = trunc i64 %polly.0.v.119 to i32
  %polly.0.v.129 = trunc i64 %polly.0.v.113 to i32
  %polly.0.v.130 = call ptr @polly_getKernel(ptr @kernel_0, ptr @kernel_0_name)
  call void @polly_launchKernel(ptr %polly.0.v.130, i32 %polly.0.v.128, i32 1, i32 %polly.0.v.129, i32 1, i32 1, ptr %polly_launch_0_params)
  call void @polly_freeKernel(ptr %polly.0.v.130)
  call void @polly_freeContext(ptr %polly.0.v.106)
  %polly.0.v.134 = load ptr, ptr %polly.resident, align 8
  store ptr %polly.0.v.134, ptr %polly.0.residence.2, align 8
  %polly.0.v.136 = call i32 @polly_endResidentRegion(ptr @polly_region_0, ptr %polly.0.uses, i32 1, ptr %polly.0.residence.2)
  %polly.0.v.137 = load ptr, ptr %polly.0.residence.2, align 8
  store ptr %polly.0.v.137, ptr %polly.resident, align 8
  switch i32 %polly.0.v.136, label %polly.0.failed [
    i32 0, label %polly.0.done
    i32 1, label %polly.0.declined
  ]

polly.0.failed:                                   ; preds = %polly.0.passed.6
  call void @polly_reportFailure()
  br label %polly.0.done

polly.0.done:                                     ; preds = %polly.0.failed, %polly.0.passed.6
  ret i1 true

polly.0.declined:                                 ; preds = %polly.0.passed.6, %polly.0.passed.5, %polly.0.passed.4, %polly.0.skip
  %polly.0.v.142 = call i1 @polly.resident.shareWithHost(ptr %polly.resident, ptr null, i64 -1, i32 1)
  br label %polly.0.original

polly.0.original:                                 ; preds = %polly.0.declined, %polly.0.passed.3
  ret i1 false
}

; Function Attrs: nounwind
define internal void @kernel_0_twin(ptr %.1, ptr %.2) #4 {
entry:
  %.4 = load ptr, ptr %.1, align 8
  %.5 = load ptr, ptr %.4, align 8
  %.6 = getelementptr i8, ptr %.1, i64 8
  %.7 = load ptr, ptr %.6, align 8
  %.8 = load i64, ptr %.7, align 8
  %.9 = getelementptr i8, ptr %.1, i64 16
  %.10 = load ptr, ptr %.9, align 8
  %.11 = load i64, ptr %.10, align 8
  %.12 = load i32, ptr %.2, align 4
  %.13 = getelementptr i8, ptr %.2, i64 4
  %.14 = load i32, ptr %.13, align 4
  %.15 = getelementptr i8, ptr %.2, i64 8
  %.16 = load i32, ptr %.15, align 4
  %.17 = getelementptr i8, ptr %.2, i64 12
  %.18 = load i32, ptr %.17, align 4
  %.19 = getelementptr i8, ptr %.2, i64 16
  %.20 = load i32, ptr %.19, align 4
  %.21 = getelementptr i8, ptr %.2, i64 20
  %.22 = load i32, ptr %.21, align 4
  %.23 = getelementptr i8, ptr %.2, i64 24
  %.24 = load i32, ptr %.23, align 4
  %.25 = getelementptr i8, ptr %.2, i64 28
  %.26 = load i32, ptr %.25, align 4
  %.27 = getelementptr i8, ptr %.2, i64 32
  %.28 = load i32, ptr %.27, align 4
  %.29 = getelementptr i8, ptr %.2, i64 36
  %.30 = load i32, ptr %.29, align 4
  %.31 = getelementptr i8, ptr %.2, i64 40
  %.32 = load i32, ptr %.31, align 4
  %.33 = getelementptr i8, ptr %.2, i64 44
  %.34 = load i32, ptr %.33, align 4
  %.35 = getelementptr i8, ptr %.2, i64 48
  %.36 = load ptr, ptr %.35, align 8
  %.37 = ptrtoint ptr %.5 to i64
  %.38 = sext i32 %.18 to i64
  %.39 = mul i64 %.38, %.11
  %.40 = sext i32 %.12 to i64
  %.41 = add i64 %.39, %.40
  %.42 = icmp sge i64 %.41, 0
  %.43 = icmp sgt i64 %.8, %.41
  %.44 = and i1 %.42, %.43
  br i1 %.44, label %.45, label %.46

.45:                                              ; preds = %entry
  %.48 = mul i64 %.41, 8
  %.49 = getelementptr i8, ptr %.5, i64 %.48
  %.50 = load double, ptr %.49, align 8
  %.51 = fmul double 5.000000e-01, %.50
  %.52 = fadd double %.51, 1.000000e+00
  %.53 = getelementptr i8, ptr %.5, i64 %.48
  store double %.52, ptr %.53, align 8
  br label %.46

.46:                                              ; preds = %.45, %entry
  ret void
}

; Function Attrs: alwaysinline nounwind
define internal i1 @polly.resident.shareWithHost(ptr %.1, ptr %.2, i64 %.3, i32 %.4) #5 {
.6:
  %.7 = load ptr, ptr %.1, align 8
  %.8 = icmp ne ptr %.7, null
  br i1 %.8, label %.6.if, label %.6.endif

.6.if:                                            ; preds = %.6
  %.10 = call preserve_mostcc ptr @polly.resident.shareWithHost.rare(ptr %.7, ptr %.2, i64 %.3, i32 %.4)
  %.11 = icmp slt i64 %.3, 0
  %.12 = icmp eq i32 %.4, 1
  %.13 = and i1 %.11, %.12
  %.14 = select i1 %.13, ptr null, ptr %.10
  store ptr %.14, ptr %.1, align 8
  ret i1 true

.6.endif:                                         ; preds = %.6
  ret i1 false
}

; Function Attrs: cold noinline nounwind
define internal preserve_mostcc ptr @polly.resident.shareWithHost.rare(ptr %.1, ptr %.2, i64 %.3, i32 %.4) #6 {
.6:
  %.7 = call ptr @polly_shareWithHost(ptr %.1, ptr %.2, i64 %.3, i32 %.4)
  ret ptr %.7
}

declare ptr @polly_shareWithHost(ptr, ptr, i64, i32)

; Function Attrs: nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none)
declare { i64, i1 } @llvm.smul.with.overflow.i64(i64, i64) #2

; Function Attrs: nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none)
declare { i64, i1 } @llvm.ssub.with.overflow.i64(i64, i64) #2

declare void @polly_skipRegion(ptr, i32)

declare i32 @polly_chooseDevice(ptr, ptr, i32, ptr, i32, ptr)

declare i32 @polly_beginResidentRegion(ptr, ptr, i32, ptr, i32, ptr)

declare ptr @polly_initContext()

declare ptr @polly_getKernel(ptr, ptr)

declare void @polly_launchKernel(ptr, i32, i32, i32, i32, i32, ptr)

declare void @polly_freeKernel(ptr)

declare void @polly_freeContext(ptr)

declare i32 @polly_endResidentRegion(ptr, ptr, i32, ptr)

declare void @polly_reportFailure()

; Function Attrs: nocallback nofree nosync nounwind willreturn memory(none)
declare i1 @llvm.expect.i1(i1, i1) #7

; Function Attrs: cold noinline nounwind
define internal preserve_mostcc i1 @polly_region_0.is_small(i64 %.1) #6 {
.3:
  %.4 = getelementptr i8, ptr @polly_region_0, i64 40
  %.5 = load atomic i32, ptr %.4 monotonic, align 4
  %.6 = and i32 %.5, 2
  %.7 = icmp ne i32 %.6, 0
  %.8 = xor i1 %.7, true
  br i1 %.8, label %.3.if, label %.3.endif

.3.if:                                            ; preds = %.3
  ret i1 false

.3.endif:                                         ; preds = %.3
  %.11 = load atomic i64, ptr @polly_region_0.limit monotonic, align 8
  %.12 = icmp eq i64 %.11, 0
  br i1 %.12, label %.3.endif.if, label %.3.endif.endif

.3.endif.if:                                      ; preds = %.3.endif
  store atomic i64 25000, ptr @polly_region_0.limit monotonic, align 8
  br label %.3.endif.endif

.3.endif.endif:                                   ; preds = %.3.endif.if, %.3.endif
  %.16 = icmp sgt i64 %.1, 0
  %.17 = select i1 %.16, i64 %.1, i64 0
  %.18 = call { i64, i1 } @llvm.smul.with.overflow.i64(i64 %.17, i64 4)
  %.19 = extractvalue { i64, i1 } %.18, 1
  %.20 = or i1 false, %.19
  %.21 = extractvalue { i64, i1 } %.18, 0
  %.22 = icmp sgt i64 %.21, 99999
  %.23 = or i1 %.22, %.20
  %.24 = xor i1 %.23, true
  ret i1 %.24
}

attributes #0 = { nounwind uwtable "min-legal-vector-width"="0" "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="x86-64" "target-features"="+cmov,+cx8,+fxsr,+mmx,+sse,+sse2,+x87" "tune-cpu"="generic" }
attributes #1 = { nocallback nofree nosync nounwind willreturn memory(argmem: readwrite) }
attributes #2 = { nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none) }
attributes #3 = { noinline nounwind "target-cpu"="x86-64" "target-features"="+cmov,+cx8,+fxsr,+mmx,+sse,+sse2,+x87" }
attributes #4 = { nounwind "target-cpu"="x86-64" "target-features"="+cmov,+cx8,+fxsr,+mmx,+sse,+sse2,+x87" }
attributes #5 = { alwaysinline nounwind }
attributes #6 = { cold noinline nounwind }
attributes #7 = { nocallback nofree nosync nounwind willreturn memory(none) }
attributes #8 = { cold }

!llvm.module.flags = !{!0, !1, !2, !3}

!0 = !{i32 1, !"wchar_size", i32 4}
!1 = !{i32 8, !"PIC Level", i32 2}
!2 = !{i32 7, !"PIE Level", i32 2}
!3 = !{i32 7, !"uwtable", i32 2}
!4 = distinct !{!4, !5, !6}
!5 = !{!"llvm.loop.mustprogress"}
!6 = !{!"llvm.loop.unroll.disable"}
!7 = distinct !{!7, !5, !6}
