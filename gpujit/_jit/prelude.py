"""IR that is linked into every loaded module. A module's own definitions take precedence."""

OWNER = "gpujit.owner"
"""A variable that holds the address by which the C library and the runtime know the module."""

# What the C start-up files and libc_nonshared.a give to every shared library.
_START_FILES = f"""
@__dso_handle = weak hidden global i8 0
@{OWNER} = constant ptr @__dso_handle

define linkonce i32 @atexit(ptr %handler) {{
  %status = call i32 @__cxa_atexit(ptr %handler, ptr null, ptr @__dso_handle)
  ret i32 %status
}}

define linkonce i32 @at_quick_exit(ptr %handler) {{
  %status = call i32 @__cxa_at_quick_exit(ptr %handler, ptr @__dso_handle)
  ret i32 %status
}}

define linkonce i32 @pthread_atfork(ptr %before, ptr %parent, ptr %child) {{
  %status = call i32 @__register_atfork(ptr %before, ptr %parent, ptr %child, ptr @__dso_handle)
  ret i32 %status
}}

declare i32 @__cxa_atexit(ptr, ptr, ptr)
declare i32 @__cxa_at_quick_exit(ptr, ptr)
declare i32 @__register_atfork(ptr, ptr, ptr, ptr)
"""

# The part of CUDA's runtime API that programs for managed mode use. Status 1 is
# cudaErrorInvalidValue, and 2 is cudaErrorMemoryAllocation.
_CUDA_RUNTIME = """
define linkonce i32 @cudaMallocManaged(ptr %out, i64 %bytes, i32 %flags) {
  %nowhere = icmp eq ptr %out, null
  br i1 %nowhere, label %refuse, label %allocate
refuse:
  ret i32 1
allocate:
  %memory = call ptr @polly_privateMallocManaged(i64 %bytes)
  store ptr %memory, ptr %out
  %none = icmp eq ptr %memory, null
  %wanted = icmp ne i64 %bytes, 0
  %failed = and i1 %none, %wanted
  %status = select i1 %failed, i32 2, i32 0
  ret i32 %status
}

define linkonce i32 @cudaFree(ptr %memory) {
  call void @polly_freeManaged(ptr %memory)
  ret i32 0
}

define linkonce i32 @cudaDeviceSynchronize() {
  call void @polly_synchronizeDevice()
  ret i32 0
}

declare ptr @polly_privateMallocManaged(i64)
declare void @polly_freeManaged(ptr)
declare void @polly_synchronizeDevice()
"""

IR = _START_FILES + _CUDA_RUNTIME
