import platform
import subprocess
import sys

import pytest

from agls_jax.models import allocator

PROBE = """
import os, runpy, sys
runpy.run_path(sys.argv[1])["keep_freed_memory"]()
pages = lambda: int(open("/proc/self/statm").read().split()[0])
before = pages()
bytearray(2**27)
print((pages() - before) * os.sysconf("SC_PAGE_SIZE"))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the setting is glibc's")
def test_a_large_freed_block_stays_with_the_process():
    kept = subprocess.check_output([sys.executable, "-c", PROBE, allocator.__file__])
    assert int(kept) > 2**26


def test_other_c_libraries_are_left_alone(monkeypatch):
    monkeypatch.setattr(platform, "libc_ver", lambda: ("", ""))
    monkeypatch.setattr(allocator.ctypes, "CDLL", lambda _: pytest.fail("loaded the C library"))
    allocator.keep_freed_memory()
