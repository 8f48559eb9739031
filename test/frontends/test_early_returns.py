"""An unlikely return from a loop, as languages without unwinding report errors."""

import pytest

from support import check, random_array

IR = """
define i64 @double(i64 %n, ptr %x, i64 %limit) {
entry:
  br label %test
test:
  %i = phi i64 [ 0, %entry ], [ %next, %body ]
  %sum = phi i64 [ 0, %entry ], [ %more, %body ]
  %continues = icmp slt i64 %i, %n
  br i1 %continues, label %check, label %done
check:
  %fails = icmp sge i64 %i, %limit
  br i1 %fails, label %error, label %body, !prof !{!"branch_weights", i32 1, i32 99}
body:
  %cell = getelementptr i64, ptr %x, i64 %i
  %old = load i64, ptr %cell
  %new = shl i64 %old, 1
  store i64 %new, ptr %cell
  %more = add i64 %sum, %old
  %next = add nsw i64 %i, 1
  br label %test
error:
  store volatile i64 %i, ptr %x
  %code = xor i64 %sum, -1
  ret i64 %code
done:
  ret i64 %sum
}
"""


@pytest.mark.parametrize(("limit", "on_cpu"), [(100, None), (99, "would trap")])
def test_it_is_checked_before_the_loop(device, limit, on_cpu):
    check(device, IR, "double", 100, random_array(100, "int64"), limit, on_cpu=on_cpu)
