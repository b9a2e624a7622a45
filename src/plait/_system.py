"""What Windows does otherwise than the other systems."""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"

if sys.platform == "win32":
    import _winapi
    import contextlib
    import ctypes
    import msvcrt
    import stat

    END_OF_INPUT = "Ctrl-Z and Enter"
    _POLL, _PATIENCE = 0.005, 3.0  # Seconds.

    def at_fork(**hooks: Callable[[], Any]) -> None:
        """Nothing forks here."""

    def has_arrived(stream: Any, seconds: float) -> bool:
        """A console cannot say whether a line is ready."""
        deadline = time.monotonic() + seconds
        try:
            while not _winapi.PeekNamedPipe(msvcrt.get_osfhandle(stream.fileno()))[0]:
                if time.monotonic() > deadline:
                    return False
                time.sleep(_POLL)
        except OSError as error:
            return isinstance(error, BrokenPipeError)
        return True

    def memory_limit() -> int:
        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX: its own size, and then the physical memory.
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return int(status[1])

    def replace(draft: Path, path: Path) -> None:
        """A file cannot be replaced while it is read-only, or while a program such as a virus scanner has it open."""
        deadline = time.monotonic() + _PATIENCE
        with contextlib.suppress(FileNotFoundError):
            path.chmod(stat.S_IWRITE)
        while True:
            try:
                return os.replace(draft, path)
            except PermissionError as error:
                if time.monotonic() > deadline:
                    raise PermissionError(error.errno, "another program has this file open; close it there") from None
            time.sleep(20 * _POLL)

else:
    import resource
    import select

    END_OF_INPUT = "Ctrl-D"
    at_fork, replace = os.register_at_fork, os.replace

    def has_arrived(stream: Any, seconds: float) -> bool:
        """Whether a pipe or a terminal has more, or its end, within so long."""
        return bool(select.select([stream], [], [], seconds)[0])

    def memory_limit() -> int:
        """That of the machine, of a container, or of this process."""
        limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), resource.getrlimit(resource.RLIMIT_AS)[0]]
        texts = [path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.is_file()]
        return min(limit for limit in [*limits, *map(int, filter(str.isdecimal, texts))] if limit > 0)
