"""Reading, cleaning up and printing LLVM modules, and their control flow."""
