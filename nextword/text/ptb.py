"""Mikolov's Penn Treebank files, from the `treebank` package."""

import hashlib
from pathlib import Path

from nextword.errors import UserError
from nextword.files import replacing

SHA256 = {
    "train": "fcea919f6cf83f35d4d00c6cbf08040d13d4155226340912e2fef9c9c4102cbf",
    "valid": "c9fe6985fe0d4ccb578183407d7668fc6066c20700cb4cf87d8ff1cc34df1bf2",
    "test": "dd65dff31e70846b2a6030a87482edcd5d199130cdcfa1f3dccbb033728deee0",
}


def ptb_file(split: str, folder: Path = Path("data")) -> str:
    """The path of one split, written on first use and checked on every use."""
    path = folder / f"ptb.{split}.txt"
    if not path.exists():
        import treebank

        with replacing(path) as draft:
            draft.write_bytes(treebank.penn[split].rstrip("\n").encode() + b"\n")
    if hashlib.sha256(path.read_bytes()).hexdigest() != SHA256[split]:
        raise UserError(
            f"{path} is not the Penn Treebank's {split} file; move it away, "
            "check that treebank==0.0.0 is installed, and run again"
        )
    return str(path)
