"""Records plain NumPy code as a graph, and writes the graph out as a Numba loop or a CUDA kernel.

graph       the recorder: stand-ins for arrays that note each operation
tables      what does not depend on the parameters is worked out by NumPy, before the kernel runs
syntax      how a statement is spelt in each language; expressions, how an operation is
loops       a whole training loop, with trials in the vector lanes; passes writes its kernel
large       one update of a large tensor, with its elements in the lanes
"""
