"""The sizes beyond which input is refused before it is unpacked."""

import os

from agls_jax.errors import InputError

GIB = 2**30
MAX_IMAGE_PIXELS = 150_000_000
MAX_IMAGE_FILE_BYTES = GIB // 2
MAX_ARCHIVE_BYTES = 64 * GIB
MAX_ARRAY_BYTES = 32 * GIB


def require_memory(size: int, what: str) -> None:
    """Refuses `size` bytes of arrays if that is beyond the limit or this machine's memory."""
    limit = MAX_ARRAY_BYTES
    if hasattr(os, "sysconf"):
        limit = min(limit, os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    if size > limit:
        raise InputError(
            f"{what} would take {size / GIB:,.1f} GiB of memory, and the limit here is "
            f"{limit / GIB:.1f} GiB. Use fewer or smaller images, or a folder of image files, "
            "which is read from disk."
        )
