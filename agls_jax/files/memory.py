"""Recognises memory running out, in the many forms that libraries give it."""

import contextlib
import errno
import re
from collections.abc import Iterator

from agls_jax.errors import InputError

SMALLER_RUN = (
    "set data.stream=True or a lower ensemble.members_per_device, with which a run resumes; or "
    "start afresh with a lower train.batch_size or data.image_size"
)

_SIGNS = re.compile(
    r"RESOURCE_EXHAUSTED|Out of memory allocating|std::bad_alloc"  # XLA
    r"|can't start new thread|Failed to launch worker thread"  # Python and pyarrow
    r"|^out of memory|^decoder error -9$|can't allocate memory"  # Pillow and PyTorch
)
_UNMAPPED = re.compile("failed to map segment|cannot map zero-fill pages|Cannot allocate memory")


class OutOfMemory(InputError):
    """Memory ran out, and the message has its own advice, which `agls` prints as it is."""


def ran_out(error: BaseException) -> bool:
    """Whether `error` is a lack of memory, or was raised in answer to one."""
    return any(map(_is_lack, _chain(error)))


def reraise(error: BaseException) -> None:
    """Raises `error` if it is a lack of memory, so that a broad `except` blames no file for it."""
    if ran_out(error):
        raise error


@contextlib.contextmanager
def reading(path: object) -> Iterator[None]:
    """Adds `path` as a note to any lack of memory in the block."""
    try:
        yield
    except Exception as error:
        if _is_lack(error):
            error.add_note(f"while reading {path}")
        raise


def detail(error: BaseException) -> str:
    """What the library said of a lack of memory, with any notes that were added, on one line."""
    lack = next(filter(_is_lack, _chain(error)))
    parts = (str(lack).partition("\n")[0].rstrip("."), *getattr(lack, "__notes__", ()))
    return ", ".join(part for part in parts if part and "\n" not in part and len(part) < 300)


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _is_lack(error: BaseException) -> bool:
    if isinstance(error, InputError):  # It may quote the user's text.
        return False
    if isinstance(error, OSError) and error.errno is not None:
        return error.errno == errno.ENOMEM
    if isinstance(error, ImportError | OSError) and _UNMAPPED.search(str(error)):
        import resource  # Only Unix has it, and these messages.

        # Without a limit, the library lies on a mount that forbids running code.
        return resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY
    return isinstance(error, MemoryError) or bool(_SIGNS.search(str(error)))
