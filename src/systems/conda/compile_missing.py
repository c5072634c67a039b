"""Compiles the modules under the given directories whose bytecode is absent or for another text."""

import importlib.util
import os
import py_compile
import sys
import warnings


def is_compiled(path: str) -> bool:
    try:
        with open(importlib.util.cache_from_source(path), "rb") as cached, open(path, "rb") as file:
            header, source = cached.read(16), file.read()
    except OSError:
        return False
    if header[4:8] == bytes(4):
        return header[12:] == len(source).to_bytes(4, "little")
    return header[8:] == importlib.util.source_hash(source)


def compile_under(top: str) -> None:
    for parent, directories, names in os.walk(top):
        directories.sort()
        for path in (os.path.join(parent, name) for name in sorted(names) if name.endswith(".py")):
            if not os.path.islink(path) and not is_compiled(path):
                try:
                    py_compile.compile(path, doraise=True, invalidation_mode=py_compile.PycInvalidationMode.CHECKED_HASH)
                except py_compile.PyCompileError:
                    pass  # Packages hold templates, and code for other Pythons.


warnings.simplefilter("ignore")
if sys.version_info >= (3, 7):
    for directory in sys.argv[1:]:
        if not os.path.islink(directory.rstrip("/")):
            compile_under(directory)
