"""Records plain NumPy code as a graph, and writes the graph out as a Numba loop or a CUDA kernel.

graph, lifting          the recorder: stand-ins for arrays that note each operation
tables                  what does not depend on the parameters is worked out by NumPy, before the kernel runs
loops                   a whole training loop, with trials in the vector lanes
layout, passes, whole   write that loop's kernel
large                   one update of a large tensor, with its elements in the lanes
syntax, expressions     how a statement and an operation are spelt in each language
targets, kernels        compile and launch; intrinsics, halves and products are what Numba's kernels call
"""
