"""Keeping freed memory while a model trains on the CPU.

The GNU C library hands each large block back to the system when it is freed. A training step frees and
allocates gigabytes, and the system clears every page anew, which takes longer than many of the layers do.
"""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# The parameters of mallopt(3).
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
_NEVER = -1
_DEFAULT_MMAP_MAX = 65_536
# Once a threshold has been set, the library stops adapting them. This is where adapting would have ended.
_ADAPTED_MMAP_THRESHOLD = 32 << 20


@contextmanager
def freed_memory_kept() -> Iterator[None]:
    """Reuse freed memory inside, and give it back afterwards. With another C library this does nothing."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, _NEVER)
    try:
        yield
    finally:
        libc.mallopt(_M_MMAP_MAX, _DEFAULT_MMAP_MAX)
        libc.mallopt(_M_MMAP_THRESHOLD, _ADAPTED_MMAP_THRESHOLD)
        libc.mallopt(_M_TRIM_THRESHOLD, 2 * _ADAPTED_MMAP_THRESHOLD)
        libc.malloc_trim(0)
