"""Has the project in the current directory build a wheel (PEP 517), and unpacks that in the prefix.

The arguments are the spec's version and its `args`. It runs on Python 3.6 and later.
"""

import os
import sys

# The script's own directory is the sandbox's, whose `build` and `src` would pass for packages.
sys.path[:] = [entry for entry in sys.path if entry != os.path.realpath(os.path.dirname(__file__))]

import argparse
import functools
import glob
import importlib
import re
import site
import tempfile
import zipfile

# Each tells a backend or plug-in the version, which it would otherwise ask git for.
VERSION_VARIABLES = [
    "SETUPTOOLS_SCM_PRETEND_VERSION",
    "PDM_BUILD_SCM_VERSION",
    "PBR_VERSION",
    "POETRY_DYNAMIC_VERSIONING_BYPASS",
    "UV_DYNAMIC_VERSIONING_BYPASS",
]
# What setuptools and versioneer write when they find none.
UNKNOWN_VERSIONS = ["0.0.0", "0+unknown"]
PEP_440 = r"\d+(\.\d+)*([-_.]?(a|b|rc|alpha|beta|post|dev)[-_.]?\d*)*(\+[a-z0-9.]+)?"
# These would build in a directory with a random name, and so never find a compile in the cache.
TAKE_BUILD_DIR = ["mesonpy", "scikit_build_core.build"]


def build_system() -> dict:
    if not os.path.exists("pyproject.toml"):
        if not os.path.exists("setup.py") and not os.path.exists("setup.cfg"):
            sys.exit("Error: the source has no pyproject.toml or setup.py: set `subdir` under [build]")
        return {}
    for parser in ["tomllib", "tomli", "pip._vendor.tomli", "pip._vendor.pytoml"]:
        try:
            loads = importlib.import_module(parser).loads
        except ImportError:
            continue
        with open("pyproject.toml", encoding="utf-8-sig") as file:
            return loads(file.read()).get("build-system", {})
    sys.exit("Error: No module named 'tomli', which this Python needs to read pyproject.toml")


def config_settings(arguments: "list[str]") -> dict:
    """The backend's settings, from pip's options for them."""
    parser = argparse.ArgumentParser(prog="args")
    parser.add_argument("-C", "--config-settings", action="append", default=[], dest="pairs")
    for option in ["--global-option", "--build-option"]:
        parser.add_argument(option, action="append", dest="pairs", type=f"{option}=".__add__)
    known, others = parser.parse_known_args(arguments)
    if others:
        print("warning: these `args` mean nothing to a build backend:", *others)
    lists = {}
    for pair in known.pairs:
        key, _, value = pair.partition("=")
        lists.setdefault(key, []).append(value)
    return {key: values if len(values) > 1 else values[0] for key, values in lists.items()}


def build(settings: dict) -> str:
    """Returns the wheel's path."""
    system = build_system()
    print("the project's build requirements:", ", ".join(system.get("requires", ["setuptools"])))
    module, _, attributes = system.get("build-backend", "setuptools.build_meta:__legacy__").partition(":")
    if module in TAKE_BUILD_DIR and "builddir" not in settings:
        settings.setdefault("build-dir", os.environ["BUILD"])
    sys.path[:0] = map(os.path.abspath, system.get("backend-path", []))
    backend = functools.reduce(getattr, filter(None, attributes.split(".")), importlib.import_module(module))
    output = tempfile.mkdtemp()
    return os.path.join(output, backend.build_wheel(output, settings or None))


def unpack(wheel: str, prefix: str) -> None:
    with zipfile.ZipFile(wheel) as archive:
        for entry in archive.infolist():
            path = archive.extract(entry, prefix)
            if entry.external_attr >> 16 & 0o100:
                os.chmod(path, 0o755)


def correct_version(version: str) -> None:
    """Gives the unpacked wheel in the current directory this version, if its backend found none."""
    for unknown in UNKNOWN_VERSIONS:
        for info in glob.glob(f"*-{unknown}.dist-info"):
            print(f"the backend found no version and wrote {unknown}, so it gets the spec's")
            renamed = info.replace(f"-{unknown}.", f"-{version.replace('-', '_')}.")
            os.rename(info, renamed)
            with open(f"{renamed}/METADATA", "rb") as file:
                text = file.read()
            with open(f"{renamed}/METADATA", "wb") as file:
                file.write(text.replace(f"Version: {unknown}".encode(), f"Version: {version}".encode(), 1))


def main(version: str, arguments: "list[str]") -> None:
    is_valid = re.fullmatch(PEP_440, version, re.IGNORECASE)
    for variable in VERSION_VARIABLES if is_valid else []:
        os.environ.setdefault(variable, version)
    # The stack's Python has read the dependencies' .pth files by now, but the host's has not.
    if not hasattr(sys, "_gpudist_sites"):
        for directory in filter(None, os.environ.get("GPUDIST_SITE_PACKAGES", "").split(":")):
            site.addsitedir(directory)
    prefix = os.environ["PREFIX"]
    unpack(build(config_settings(arguments)), prefix)
    os.chdir(prefix)
    if is_valid:
        correct_version(version)


# A backend may start workers that import this file again.
if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
