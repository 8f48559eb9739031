; One of each thing that LLVM prints in a way of its own, around a loop that can be offloaded.
source_filename = "d\C3\A9j\C3\A0 \22vu\22.c"
target triple = "x86_64-unknown-linux-gnu"

module asm "# define void @fake() {"
module asm "# }"

$"a group" = comdat any
%"a type, {with} @signs(" = type { i32, <{ i8, double }>, [2 x <4 x float>] }
%0 = type opaque

@0 = private constant [28 x i8] c"define void @text() {\0A}\0A; %x"
@"n\C3\A4me" = linkonce_odr thread_local(initialexec) global i32 1, section ".tdata.x", comdat($"a group"), align 4
@table = constant [1 x ptr] [ptr blockaddress(@jumps, %"the end")]
@other = alias i32, ptr @"n\C3\A4me"
@chosen = ifunc void (), ptr @resolver

declare i32 @__gxx_personality_v0(...)
declare void @may_throw(...)
declare %"a type, {with} @signs(" @makes()

define internal ptr @resolver() prefix { i32 } { i32 1 } {
  ret ptr @may_throw
}

define %"a type, {with} @signs(" @returns(i32, ptr byval(%"a type, {with} @signs(") %"x, y", ...) comdat($"a group") {
  %2 = call %"a type, {with} @signs(" @makes()
  %3 = extractvalue %"a type, {with} @signs(" %2, 1, 1
  %4 = insertvalue %"a type, {with} @signs(" %2, double %3, 1, 1
  %5 = va_arg ptr %"x, y", i32
  ret %"a type, {with} @signs(" %4
}

define void @jumps(i32 %n, ptr %p) personality ptr @__gxx_personality_v0 {
  switch i32 %n, label %"label %calls" [
    i32 -1, label %"the end"
    i32 2, label %again
  ]
"label %calls":
  invoke void (...) @may_throw(i32 1) [ "deopt"(i32 %n) ] to label %again unwind label %pad
again:
  %"label %pad" = phi i32 [ 0, %0 ], [ 1, %"label %calls" ], [ 2, %far ]
  callbr void asm sideeffect "jmp ${0:l} # label %nowhere", "!i"() to label %far [label %"the end"]
far:
  indirectbr ptr %p, [label %"the end", label %again]
pad:
  %caught = landingpad { ptr, i32 } cleanup catch ptr null filter [1 x ptr] [ptr @table]
  resume { ptr, i32 } %caught
"the end":
  ret void
}

define <4 x float> @odd_values(ptr %p, <4 x float> %v, <2 x ptr> %ps, ptr addrspace(256) %far) {
entry:
  br label %loop
loop:
  %old = atomicrmw volatile add ptr %p, i32 1 syncscope("singlethread") seq_cst, align 4
  %pair = cmpxchg weak ptr %p, i32 %old, i32 2 acq_rel monotonic
  fence seq_cst
  %seen = load atomic i32, ptr %p unordered, align 4
  store atomic i32 %seen, ptr addrspace(256) %far release, align 4
  %mixed = shufflevector <4 x float> %v, <4 x float> splat (float 1.0), <4 x i32> <i32 0, i32 poison, i32 5, i32 1>
  %less = fcmp nnan olt <4 x float> %mixed, <float 1.0, float 2.0, float 0x7FF8000000000000, float -0.0>
  %both = select <4 x i1> %less, <4 x float> %v, <4 x float> zeroinitializer
  %moved = getelementptr inbounds nuw i8, <2 x ptr> %ps, <2 x i64> <i64 1, i64 2>
  %wide = fpext float 1.0 to x86_fp80
  %number = add i64 ptrtoint (ptr getelementptr inbounds (i8, ptr @0, i64 3) to i64), 1
  %asked = tail call { i32, i32 } asm "rdtsc # (, [", "={ax},={dx},~{dirflag}"()
  %done = extractvalue { i32, i1 } %pair, 1
  br i1 %done, label %after, label %loop
after:
  ret <4 x float> %both
}

define void @fill(i64 %n, ptr %x) !dbg !3 {
entry:
    #dbg_value(!DIArgList(i64 %n, ptr %x), !5, !DIExpression(DW_OP_LLVM_arg, 0, DW_OP_LLVM_arg, 1, DW_OP_plus, DW_OP_stack_value), !7)
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
    #dbg_value(i64 %i, !5, !DIExpression(), !7)
    #dbg_label(!8, !7)
  %cell = getelementptr inbounds double, ptr %x, i64 %i
  store double 1.0, ptr %cell, !dbg !7, !an\20attachment !{}
  %next = add nsw i64 %i, 1
  %more = icmp slt i64 %next, %n
  br i1 %more, label %loop, label %done, !dbg !7
done:
  ret void
}

!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}
!0 = distinct !DICompileUnit(language: DW_LANG_C11, file: !1, emissionKind: FullDebug)
!1 = !DIFile(filename: "a, line: 9).c", directory: "/")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = distinct !DISubprogram(name: "fill", file: !1, line: 1, type: !4, spFlags: DISPFlagDefinition, unit: !0)
!4 = !DISubroutineType(types: !{})
!5 = !DILocalVariable(name: "i", scope: !3, type: !6)
!6 = !DIBasicType(name: "long", size: 64, encoding: DW_ATE_signed)
!7 = !DILocation(line: 2, column: 3, scope: !3)
!8 = !DILabel(scope: !3, name: "here", file: !1, line: 2)
