"""Stands in for every build backend that uv calls, so that resolving runs no package's code.

uv starts Python in a project's directory, imports its backend, and asks for its metadata (PEP 517).
As sitecustomize, this answers every import from then on. gpudist reads the metadata from the files.
"""

import importlib.machinery
import json  # uv's own script needs it
import os
import subprocess
import sys
import types
from typing import Any


def prepare_metadata(directory: str, settings: object = None) -> str:
    reader = json.loads(os.environ["GPUDIST_METADATA_READER"])
    read = subprocess.run(reader, stdout=subprocess.PIPE)
    if read.returncode != 0:
        sys.exit(read.returncode)
    name = "project-0.dist-info"
    os.makedirs(os.path.join(directory, name))
    with open(os.path.join(directory, name, "METADATA"), "wb") as metadata:
        metadata.write(read.stdout)
    return name


class Backend(types.ModuleType):
    def __getattr__(self, name: str) -> Any:
        return prepare_metadata if name.startswith("prepare_metadata_for_build") else self


class Importer:
    def find_spec(self, name: str, path: object, target: object = None) -> importlib.machinery.ModuleSpec:
        return importlib.machinery.ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> Backend:
        return Backend(spec.name)

    def exec_module(self, module: Backend) -> None:
        pass


sys.meta_path[:] = [Importer()]
