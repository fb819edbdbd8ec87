"""Print a program as LLVM IR, and run it on the CPU's vector lanes."""
