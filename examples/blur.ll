; void blur(long n, double *out, const double *in) {
;   for (long i = 1; i < n - 1; i++)
;     out[i] = (in[i - 1] + in[i] + in[i + 1]) / 3;
; }
define void @blur(i64 %n, ptr %out, ptr %in) {
entry:
  %last = sub nsw i64 %n, 1
  br label %test

test:
  %i = phi i64 [ 1, %entry ], [ %after, %body ]
  %more = icmp slt i64 %i, %last
  br i1 %more, label %body, label %done

body:
  %before = sub nsw i64 %i, 1
  %after = add nsw i64 %i, 1
  %left.address = getelementptr inbounds double, ptr %in, i64 %before
  %middle.address = getelementptr inbounds double, ptr %in, i64 %i
  %right.address = getelementptr inbounds double, ptr %in, i64 %after
  %left = load double, ptr %left.address
  %middle = load double, ptr %middle.address
  %right = load double, ptr %right.address
  %two = fadd double %left, %middle
  %three = fadd double %two, %right
  %mean = fdiv double %three, 3.0
  %out.address = getelementptr inbounds double, ptr %out, i64 %i
  store double %mean, ptr %out.address
  br label %test

done:
  ret void
}
