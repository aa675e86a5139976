"""A setting of the C allocator that makes a training step on a CPU markedly faster."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h


def keep_freed_memory() -> None:
    """Tells glibc to reuse freed blocks instead of handing them back to the kernel.

    Otherwise every step maps its scratch space afresh, and pays a page fault for each 4 kB of it.
    Threads share the main arena, since any other arena maps blocks above 64 MB regardless.
    This holds for the whole process, so call it before JAX starts. Off glibc it does nothing.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_MAX, 0)
    mallopt(_M_TRIM_THRESHOLD, -1)  # never
    mallopt(_M_ARENA_MAX, 1)
