"""A 5-gram model within 2 GB of memory: lm_count.py beside lmplz and build_binary. Linux only."""

import contextlib
import itertools
import json
import shutil
import stat
import threading
from collections.abc import Iterator
from pathlib import Path

import psutil
from common import arguments, cold, report, script, timed


def disk_use(folder: Path) -> int:
    """Of the files in `folder`, and of the unnamed ones that our child processes have open."""
    files = {}
    opened = (Path(f"/proc/{child.pid}/fd").glob("*") for child in psutil.Process().children())
    with contextlib.suppress(OSError):
        for path in itertools.chain(folder.rglob("*"), *opened):
            status = path.stat()
            if stat.S_ISREG(status.st_mode) and (
                path.is_relative_to(folder) or not status.st_nlink
            ):
                files[status.st_ino] = status.st_blocks * 512
    return sum(files.values())


@contextlib.contextmanager
def scratch(folder: Path) -> Iterator[Path]:
    """An empty folder, whose peak disk use is reported."""
    folder.mkdir()
    done, sizes = threading.Event(), [0]

    def watch() -> None:
        while not done.wait(0.25):
            sizes.append(disk_use(folder))

    threading.Thread(target=watch).start()
    try:
        yield folder
    finally:
        done.set()
        shutil.rmtree(folder)
    report("  peak disk use, the model included", f"{max(sizes) / 1e9:.1f} GB")


def main() -> None:
    flags = arguments(__doc__, text="a sentence a line", kenlm="holds lmplz and build_binary")
    with scratch(flags.work / "race-ours") as folder:
        how = "--tokenizer", "space", "--unwrap", "no", "--memory", "2G", "--out", folder / "model"
        ours = timed(script("lm_count.py", "--train", flags.text, *how), **cold(folder))
        sizes = json.loads((folder / "model/model.json").read_text())["sizes"]
        report("lm_count.py", f"{ours.seconds:.1f} s, {ours.megabytes:.0f} MB")
        report("  n-grams", " ".join(map(str, sizes)))
    with scratch(flags.work / "race-theirs") as folder:
        arpa, limits = folder / "lm.arpa", ("-S", "2G", "-T", folder)
        count = timed(
            [flags.kenlm / "lmplz", "-o", 5, *limits, "--text", flags.text, "--arpa", arpa]
        )
        report("lmplz", f"{count.seconds:.1f} s, {count.megabytes:.0f} MB")
        with open(arpa, "rb") as file:
            header = itertools.islice(file, 1, 6)
            report("  n-grams", " ".join(str(int(line.split(b"=")[1])) for line in header))
        build = timed([flags.kenlm / "build_binary", *limits, "trie", arpa, folder / "lm.bin"])
        report("build_binary trie", f"{build.seconds:.1f} s, {build.megabytes:.0f} MB")
    report("Speed-up", f"{(count.seconds + build.seconds) / ours.seconds:.1f} times")


if __name__ == "__main__":
    main()
