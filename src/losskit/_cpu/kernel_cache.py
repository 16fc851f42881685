"""One kernel's files in Numba's cache, with a checksum.

Numba has none, and would run damaged machine code, or fail on a damaged file for good.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from losskit._cpu.internals import probed, target_context


class CachedKernel:
    def __init__(self, function: Any) -> None:
        """`function` has a name that no other kernel shares."""
        from numba.core.caching import FunctionCache

        self._name, self._cache = function.__qualname__, FunctionCache(function)
        self._folder = Path(self._cache.cache_path)
        self._checksum_file = self._folder / f"{self._name}.sha256"

    @staticmethod
    def of(function: Any) -> "CachedKernel | None":
        """None if there is nowhere to write."""
        try:
            return probed("FunctionCache", CachedKernel, function)
        except RuntimeError:
            return None

    def load(self, signature: Any) -> Any:
        """Numba's record of the kernel, or None to leave it to Numba. Damaged files are deleted."""
        with suppress(OSError):
            if self._checksum_file.read_bytes() == _checksum(contents := self._contents()):
                # Code that calls Numba's runtime needs the set-up that `_load` skips.
                return None if b"NRT_" in contents else probed("loader", self._load, signature)
        for path in self._files():
            path.unlink(missing_ok=True)
        return None

    def record_checksum(self) -> None:
        # A race or a full disk leaves a wrong checksum, which costs only a compilation.
        with suppress(OSError):
            self._checksum_file.write_bytes(_checksum(self._contents()))

    def _load(self, signature: Any) -> Any:
        """Numba's public way first imports all that it could compile, SciPy too: 0.3 seconds."""
        return self._cache._load_overload(signature, target_context())

    def _contents(self) -> bytes:
        return b"".join(map(Path.read_bytes, self._files()))

    def _files(self) -> list[Path]:
        # A glob would be several times slower in a folder of many kernels.
        names = os.listdir(self._folder)  # noqa: PTH208
        own = (name for name in names if self._name in name and name.endswith((".nbi", ".nbc")))
        return [self._folder / name for name in sorted(own)]


def _checksum(contents: bytes) -> bytes:
    return hashlib.sha256(contents).hexdigest().encode()
