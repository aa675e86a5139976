import json
import platform
import subprocess
import sys

import pytest

from agls_jax.runtime import allocator

BLOCK = 2**27
PROBE = f"""
import os, runpy, sys
allocator = runpy.run_path(sys.argv[1])
allocator["keep_freed_memory"]()
resident = lambda: int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
before, held, neighbour = resident(), [], None
for blocks in (1, 1, 2, 1, 5, 1, 1):
    scratch = [b"x" * {BLOCK} for _ in range(blocks)]
    neighbour = neighbour or b"x" * 2**28
    del scratch
    allocator["tidy_heap"]()
    held.append(resident() - before - len(neighbour))
print(held)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the setting is glibc's")
def test_a_freed_block_stays_with_the_process_until_that_has_doubled():
    held = json.loads(subprocess.check_output([sys.executable, "-c", PROBE, allocator.__file__]))
    # The first call trims as it fills the holes.
    assert [round(size / BLOCK) for size in held] == [0, 1, 2, 2, 0, 1, 1]


HOLES = """
import ctypes, runpy, sys
allocator = runpy.run_path(sys.argv[1])
allocator["keep_freed_memory"]()
libc = allocator["tidy_heap"].__globals__["_libc"]
blocks = [libc.malloc(size) for size in [20_000] * 100 + [2**24, 20_000]]
for block in blocks[::2]:
    libc.free(block)
allocator["tidy_heap"]()
small = [libc.malloc(10_000) for _ in range(50)]
print(sum(blocks[0] <= each < blocks[99] for each in small), libc.malloc(2**23) < blocks[-1])
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the setting is glibc's")
def test_small_holes_are_filled_and_a_large_one_stays_free():
    found = subprocess.check_output([sys.executable, "-c", HOLES, allocator.__file__])
    assert found.split() == [b"0", b"True"]


def test_other_c_libraries_are_left_alone(monkeypatch):
    monkeypatch.setattr(platform, "libc_ver", lambda: ("", ""))
    monkeypatch.setattr(allocator, "_libc", None)
    monkeypatch.setattr(allocator.ctypes, "CDLL", lambda _: pytest.fail("loaded the C library"))
    allocator.keep_freed_memory()
    allocator.tidy_heap()
