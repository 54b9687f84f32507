"""The size and CRC-32 of each saved file, so that a damaged one is refused and never used."""

import contextlib
import time
from pathlib import Path

from nextword.files import BLOCK, cache_folder, crc32, read_blocks

LARGE = 1 << 24  # bytes. A larger file that was found intact is not read again until it changes
SETTLED = 2.0  # seconds after a write, within which another might not change a file's timestamps


def checksum(path: Path) -> dict[str, int]:
    """What a manifest records of a file."""
    return {"bytes": path.stat().st_size, "crc32": crc32(path)}


def is_intact(path: Path, recorded: dict[str, int], may_hold_zeros: bool) -> bool:
    """Whether the file is as `recorded`.

    Formats 1 and 2 record no CRC for a large array. Such a file is searched for the blocks of
    zeros that a crash or an unfinished download leaves, unless it `may_hold_zeros`.
    """
    status = path.stat()
    if status.st_size != recorded["bytes"]:
        return False
    if status.st_size <= LARGE:
        return checksum(path) == recorded

    receipt = f"{status.st_dev}-{status.st_ino}"
    version = f"{recorded} {status.st_mtime_ns} {status.st_ctime_ns}"
    with contextlib.suppress(OSError):
        if (cache_folder("verified") / receipt).read_text() == version:
            return True
    settled = time.time() > max(status.st_mtime, status.st_ctime) + SETTLED
    if "crc32" in recorded:
        intact = checksum(path) == recorded
    else:
        intact = may_hold_zeros or bytes(BLOCK) not in read_blocks(path)
    if intact and settled:
        with contextlib.suppress(OSError):  # without a cache, every opening reads the file
            (cache_folder("verified") / receipt).write_text(version)
    return intact
