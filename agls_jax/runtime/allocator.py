"""Settings of the C allocator that make a training step on a CPU markedly faster."""

import ctypes
import functools
import mmap
import platform
from pathlib import Path

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h
_MOST_GROWTH = 2**30
_LARGE_HOLE = 2**20
_STATM = Path("/proc/self/statm")

_libc: ctypes.CDLL | None = None  # once its settings have been changed
_settled: int | None = None  # bytes resident one step after the heap was last tidied


def keep_freed_memory() -> None:
    """Tells glibc to reuse freed blocks instead of handing them back to the kernel.

    Otherwise every step maps its scratch space afresh, and pays a page fault for each 4 kB of it.
    Threads share the main arena, since any other arena maps blocks above 64 MB regardless.
    This holds for the whole process, so call it before JAX starts. Off glibc it does nothing.
    """
    global _libc
    if platform.libc_ver()[0] != "glibc" or not _STATM.exists():
        return
    _libc = ctypes.CDLL(None)
    _libc.malloc_trim.argtypes = [ctypes.c_size_t]
    _libc.malloc.argtypes, _libc.free.argtypes = [ctypes.c_size_t], [ctypes.c_void_p]
    _libc.malloc.restype = _libc.sbrk.restype = ctypes.c_void_p
    _libc.mallopt(_M_MMAP_MAX, 0)
    _libc.mallopt(_M_TRIM_THRESHOLD, -1)  # never
    _libc.mallopt(_M_ARENA_MAX, 1)


def tidy_heap() -> None:
    """Hands free blocks back once the process has doubled, or grown by 1 GB. Call it after a step.

    The hole that an aligned block leaves is often a few bytes too small for glibc to put the next
    one in. Under `keep_freed_memory`, a long run would hold many dead copies of its scratch space.
    Steps do take turns among a few copies, though, and pay again for each that is handed back.
    """
    global _settled
    if _libc is None:
        return
    resident = _resident_bytes()
    _fill_small_holes(_libc)
    if _settled is None:
        _settled = resident
    elif resident - _settled >= min(_settled, _MOST_GROWTH):
        _libc.malloc_trim(0)
        _settled = None
    else:
        _settled = min(_settled, resident)


@functools.cache
def _fill_small_holes(libc: ctypes.CDLL) -> None:
    """Takes, once and for good, the holes from 4 kB up that compiling the first program has left.

    XLA calls malloc for each small matrix product, and glibc would search them all each time,
    under a lock that the other cores wait for. Large holes are held meanwhile, to keep them whole.
    """
    libc.malloc_trim(0)
    end, large = libc.sbrk(ctypes.c_long(0)), []
    left = int(_STATM.read_text().split()[0]) * mmap.PAGESIZE  # A bound under any other malloc.
    for size in (2**power for power in range(30, 11, -1)):
        while (block := libc.malloc(size)) and block + size < end and size <= left:
            left -= size
            if size >= _LARGE_HOLE:
                large.append(block)
        libc.free(block)
    for block in large:
        libc.free(block)


def _resident_bytes() -> int:
    """Leaves out mapped files, such as a cache of decoded images."""
    _, resident, of_files, *_ = map(int, _STATM.read_text().split())
    return (resident - of_files) * mmap.PAGESIZE
