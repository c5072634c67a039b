"""Installs the wheels that lie unpacked in the prefix, which is the current directory.

The arguments are its stages: `place` and `compile`. It runs on Python 3.6 and later.
"""

import os
import sys

# No dependency may stand in for a part of the standard library.
sys.path[:] = [entry for entry in sys.path[1:] if entry not in os.environ.get("PYTHONPATH", "").split(":")]

import binascii
import csv
import gc
import hashlib
import importlib.util
import marshal

PYTHON = "python%d.%d" % sys.version_info[:2]
SITE = f"lib/{PYTHON}/site-packages"
PREFIX = os.environ["PREFIX"]
# Every placeholder has this, and ends in its package's name.
FILLER = "_gpudist_pad"
PACKAGE = os.path.basename(PREFIX).split("-", 1)[1]
# The environment in which the package's commands run. gpudist links the dependencies into it.
VENV = f".links/{PACKAGE}@python"
SHEBANG = f"#!{PREFIX}/{VENV}/bin/python3\n".encode()
COMMAND = """import sys

from {module} import {name}

if __name__ == "__main__":
    sys.exit({function}())
"""


def read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def write(path: str, content: bytes) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb") as file:
        file.write(content)


def lines_of(path: str) -> "list[str]":
    return read(path).decode("utf-8-sig").splitlines() if os.path.exists(path) else []


def files_under(top: str) -> "list[str]":
    return sorted(os.path.join(parent, name) for parent, _, names in os.walk(top) for name in names)


def entries_ending(ending: str) -> "list[str]":
    paths = (f"{SITE}/{name}" for name in sorted(os.listdir(SITE)) if name.endswith(ending))
    return [path for path in paths if os.path.isdir(path)]


def recorded_files(info: str) -> "list[str]":
    rows = csv.reader(lines_of(f"{info}/RECORD"))
    return [os.path.normpath(os.path.join(SITE, row[0])) for row in rows if row]


def write_record(info: str, rows: "dict[str, tuple]") -> None:
    def from_site(path: str) -> str:
        return path[len(SITE) + 1 :] if path.startswith(f"{SITE}/") else f"../../../{path}"

    with open(f"{info}/RECORD", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows((from_site(path),) + rows[path] for path in sorted(rows))


def place() -> None:
    names = os.listdir(".")
    if not any(name.endswith(".dist-info") for name in names):
        sys.exit("Error: the source is no wheel, as it has no .dist-info directory")
    os.mkdir(".unpacked")
    for name in names:
        os.rename(name, f".unpacked/{name}")
    os.renames(".unpacked", SITE)
    moved = {}
    for data in entries_ending(".data"):
        moved.update(spread(data))
    for script in files_under("bin"):
        adopt_script(script)
    for info in entries_ending(".dist-info"):
        check_format(info)
        write(f"{info}/INSTALLER", b"gpudist\n")
        files = [moved.get(path, path) for path in recorded_files(info)]
        files += write_commands(info) + files_under(info) + [f"{info}/RECORD"]
        write_record(info, dict.fromkeys(files, ("", "")))
    if any(read(script).startswith(SHEBANG) for script in files_under("bin")):
        start_venv()


def check_format(info: str) -> None:
    for line in lines_of(f"{info}/WHEEL"):
        key, _, version = line.partition(":")
        if key.lower() == "wheel-version" and version.strip().split(".")[0] != "1":
            sys.exit(f"Error: the wheel has format {version.strip()}, and gpudist installs format 1")


def spread(data: str) -> "dict[str, str]":
    """Moves the files of a `.data` directory to their places. Returns each old path with its new."""
    name = os.path.basename(data).split("-")[0]
    places = {"purelib": SITE, "platlib": SITE, "scripts": "bin", "data": "", "headers": f"include/{PYTHON}/{name}"}
    moved = {}
    for old in files_under(data):
        kind, _, rest = old[len(data) + 1 :].partition("/")
        if kind not in places or not rest:
            sys.exit(f"Error: the wheel's {old[len(SITE) + 1 :]} is in none of {', '.join(places)}")
        moved[old] = os.path.join(places[kind], rest)
        os.makedirs(os.path.dirname(moved[old]) or ".", exist_ok=True)
        os.rename(old, moved[old])
    for directory, _, _ in os.walk(data, topdown=False):
        os.rmdir(directory)
    return moved


def adopt_script(path: str) -> None:
    if os.path.islink(path):
        return
    line, _, rest = read(path).partition(b"\n")
    if line.startswith(b"#!") and any(os.path.basename(word).startswith(b"python") for word in line[2:].split()):
        write(path, SHEBANG + rest)
    os.chmod(path, 0o755)


def write_commands(info: str) -> "list[str]":
    written, section = [], ""
    for line in map(str.strip, lines_of(f"{info}/entry_points.txt")):
        if line.startswith("["):
            section = line.strip("[] ")
        elif line and line[0] not in "#;" and section in ("console_scripts", "gui_scripts"):
            command, _, target = map(str.strip, line.partition("="))
            module, _, function = map(str.strip, target.split("[")[0].partition(":"))
            is_code = all(part.isidentifier() for part in f"{module}.{function}".split("."))
            if not is_code or "/" in command or not command.strip("."):
                sys.exit(f"Error: the wheel's entry point `{line}` is not COMMAND = MODULE:FUNCTION")
            code = COMMAND.format(module=module, name=function.split(".")[0], function=function)
            written.append(f"bin/{command}")
            write(written[-1], SHEBANG + code.encode())
            os.chmod(written[-1], 0o755)
    return written


def start_venv() -> None:
    is_of_stack = FILLER in sys.executable
    python = sys.executable if is_of_stack else os.path.realpath(sys.executable)
    write(f"{VENV}/pyvenv.cfg", f"home = {os.path.dirname(python)}\ninclude-system-site-packages = false\n".encode())
    os.mkdir(f"{VENV}/bin")
    os.symlink(python, f"{VENV}/bin/python3")
    if is_of_stack:
        # What came with the stack's Python, such as pip, is the stack's too.
        line = f'import os, site, sys; site.addsitedir(os.path.join(sys.base_prefix, "{SITE}"))\n'
        write(f"{VENV}/{SITE}/zz-gpudist-python.pth", line.encode())


def compile_all() -> None:
    gc.disable()
    for path in files_under(SITE):
        if path.endswith(".py") and os.path.isfile(path):
            compile_module(path)
    for info in entries_ending(".dist-info"):
        files = [path for path in recorded_files(info) if os.path.isfile(path)]
        rows = {path: checksum(path) for path in files}
        cached = (importlib.util.cache_from_source(path) for path in files if path.endswith(".py"))
        rows.update(dict.fromkeys([*filter(os.path.exists, cached), f"{info}/RECORD"], ("", "")))
        write_record(info, rows)


def compile_module(path: str) -> None:
    source = read(path)
    try:
        # An import puts the real path in the place of this one, so the file is the same in every root.
        code = compile(source, path[len(SITE) + 1 :], "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        # Wheels hold templates, samples and code for other Pythons.
        return
    if sys.version_info >= (3, 7):
        checked_by_hash = 0b11
        header = checked_by_hash.to_bytes(4, "little") + importlib.util.source_hash(source)
    else:
        installed_mtime = int(os.environ["SOURCE_DATE_EPOCH"])
        header = installed_mtime.to_bytes(4, "little") + len(source).to_bytes(4, "little")
    write(importlib.util.cache_from_source(path), importlib.util.MAGIC_NUMBER + header + marshal.dumps(code))


def checksum(path: str) -> tuple:
    """A file's hash and size, as RECORD has them. They are left out if gpudist may yet edit it."""
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            if block.startswith((b"\x7fELF", b"!<arch>")) or FILLER.encode() in block:
                return "", ""
            digest.update(block)
        text = binascii.b2a_base64(digest.digest()).translate(bytes.maketrans(b"+/", b"-_"), b"=\n")
        return f"sha256={text.decode()}", file.tell()


for stage in sys.argv[1:]:
    {"place": place, "compile": compile_all}[stage]()
