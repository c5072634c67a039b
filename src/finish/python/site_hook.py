import os
import site
import sys


def drop_user_site(user: str) -> None:
    site.ENABLE_USER_SITE = False
    if user in sys.path and user not in os.environ.get("PYTHONPATH", ""):
        # All from there to here came from the user's directory and its .pth files.
        start = sys.path.index(user)
        del sys.path[start : max(sys.path.index(sitedir), start + 1)]
        for finder in sys.meta_path[:]:
            if str(getattr(sys.modules.get(finder.__module__), "__file__", "")).startswith(user):
                sys.meta_path.remove(finder)


class SplitPackageFinder:
    """Joins a package whose parts are in several of `sites`, as they are in one where pip installs."""

    def __init__(self, sites: list, path_finder: type) -> None:
        self.sites, self.path_finder = sites, path_finder

    def find_spec(self, name: str, path: list = None, target: object = None) -> object:
        spec = self.path_finder.find_spec(name, path, target)
        found = spec.submodule_search_locations if spec and spec.has_location else None
        parts = [os.path.join(it, *name.split(".")) for it in self.sites] if found else []
        if found and found[0] in parts:
            found += [part for part in parts if part not in found and os.path.isdir(part)]
        return spec


def add_stack(done: set) -> None:
    done.add(sitedir)
    new = [it for it in os.environ.get("GPUDIST_SITE_PACKAGES", "").split(":") if it and it not in done]
    done.update(new)
    for directory in new:
        site.addsitedir(directory)
    if len(new) > 1:
        from importlib.machinery import PathFinder

        sys.meta_path.insert(sys.meta_path.index(PathFinder), SplitPackageFinder(new, PathFinder))
    # A package of the stack goes before one that came with Python, but not before a view's own.
    if new and not os.path.exists(os.path.join(sitedir, "../../../pyvenv.cfg")):
        sys.path.remove(sitedir)
        sys.path.append(sitedir)


if os.environ.get("USER") == "gpudist" and "SRC" in os.environ:
    # A build has no home to keep out, and may install into its prefix with `pip install --user`.
    os.environ.setdefault("PIP_BREAK_SYSTEM_PACKAGES", "1")
elif site.ENABLE_USER_SITE and site.USER_SITE:
    drop_user_site(site.USER_SITE)
add_stack(vars(sys).setdefault("_gpudist_sites", set()))
