"""Write files whole or not at all."""

import os
import re
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

_DESCRIPTOR = re.compile(r"/(?:dev|proc/(?P<process>\d+)(?:/task/\d+)?)/fd/(?P<number>\d+)")
_MOST_LINKS = 40


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block has ended without an error.

    A pipe, a device or an open descriptor such as /dev/stdout is written to, not replaced.
    """
    try:
        with _stream_at(path) or _draft_of(path.resolve()) as file:
            yield file
    except OSError as error:
        if error.errno and (error.filename is None or str(error.filename).endswith(".draft")):
            error.filename = str(path)
        raise


def _stream_at(path: Path) -> BinaryIO | None:
    if (descriptor := _descriptor_at(path)) is None:
        return path.open("wb") if path.exists() and not path.is_file() else None
    if descriptor["process"] not in (None, Path("/proc/self").resolve().name):
        return path.open("ab")
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    # Opening it by name would empty a file behind it, or write from another position.
    return open(int(descriptor["number"]), "wb", closefd=False)


def _descriptor_at(path: Path) -> re.Match[str] | None:
    """Follow links one at a time, since `resolve` goes past a descriptor to its file."""
    for _ in range(_MOST_LINKS):
        path = path.parent.resolve() / path.name
        if (found := _DESCRIPTOR.fullmatch(str(path))) or not path.is_symlink():
            return found
        path = path.parent / path.readlink()
    return None


@contextmanager
def _draft_of(path: Path) -> Iterator[BinaryIO]:
    draft = path.with_name(f".{secrets.token_hex(8)}.draft")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
