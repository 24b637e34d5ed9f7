"""Episodes of disassembly, and readers for the published benchmarks."""
