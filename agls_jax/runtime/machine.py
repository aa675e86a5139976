"""This process's cores and memory. It imports no JAX."""

import os
import sys
from pathlib import Path
from typing import Any


def cores() -> int:
    """How many this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def has_avx512() -> bool:
    """Whether Linux says that the CPU has it."""
    info = Path("/proc/cpuinfo")
    return info.exists() and b"avx512f" in info.read_bytes()


def peak_resident_bytes(usage: Any = None) -> int:
    """The most memory that this process has held, or a child whose `usage` `os.wait4` gave."""
    import resource  # Only Unix has it.

    usage = usage or resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
