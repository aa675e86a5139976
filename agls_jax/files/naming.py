"""Names for files and folders that replace nothing."""

import itertools
import re
from pathlib import Path


def unused(path: Path) -> Path:
    """`path` if it is free, or else the next of its series: pass2 for pass1, a2.csv for a.csv."""
    stem, suffix = (path.name, "") if path.is_dir() else (path.stem, path.suffix)
    stem, digits = re.sub(r"[0-9]+$", "", stem), re.findall(r"[0-9]+$", stem) or ["1"]
    numbers = itertools.count(int(digits[0]) + 1)
    later = (path.with_name(f"{stem}{n:0{len(digits[0])}}{suffix}") for n in numbers)
    return next(each for each in itertools.chain([path], later) if not each.exists())
