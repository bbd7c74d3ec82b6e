"""host_register.py CUDART LIBRARY: loads the two in that order, as torch does, and copies from a
registered block after other blocks have pushed it out of the budget."""

import ctypes as c
import sys

SIZE = 1 << 19

cudart, library = (c.CDLL(path, mode=c.RTLD_GLOBAL) for path in sys.argv[1:])
library.ebb_alloc.restype = c.c_void_p
assert library.ebb_enable(None, b"1MiB", None) > 0
stage, size = c.c_void_p(library.ebb_alloc(SIZE)), c.c_size_t(SIZE)
assert cudart.cudaHostRegister(stage, size, 0) == 0
for value in range(1, 5):
    c.memset(library.ebb_alloc(SIZE), 0, SIZE)
    c.memset(stage, value, SIZE)
    copied = c.create_string_buffer(SIZE)
    assert cudart.cudaMemcpy(copied, stage, size, 4) == 0
    assert copied.raw == bytes([value]) * SIZE
assert cudart.cudaHostUnregister(stage) == 0
