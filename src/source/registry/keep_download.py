"""Ends pip as soon as it has downloaded a source distribution, before it runs any of that.

It is pip's sitecustomize. It also writes pip's requirements file, so a pip that skips it does nothing.
"""

import builtins
import os
import shutil
from typing import Any

HERE = os.path.dirname(__file__)
real_open = builtins.open


def keep_archive(file: Any, mode: str = "r", *rest: Any, **named: Any) -> Any:
    opened = real_open(file, mode, *rest, **named)
    name = os.path.basename(str(file))
    # pip reads the file back to check its hash.
    if mode == "rb" and name.lower().endswith((".tar.gz", ".zip", ".tar.bz2")):
        with real_open(os.path.join(HERE, "files", name), "wb") as kept:
            shutil.copyfileobj(opened, kept)
        os._exit(0)
    return opened


shutil.copyfile(os.path.join(HERE, "held-back.txt"), os.path.join(HERE, "pin.txt"))
builtins.open = keep_archive
