"""Form2Fit: suction, place and matching networks, learnt from disassembly. Only training needs torch."""
