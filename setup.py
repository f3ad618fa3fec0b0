"""Builds the C library through cffi. The metadata is in pyproject.toml."""

import runpy
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

if sysconfig.get_config_var("Py_GIL_DISABLED"):
    raise SystemExit(
        "error: primdnn does not support free-threaded Python, which has no stable ABI; "
        "use a Python that has the GIL"
    )

# These folders install under the one name, because users have their own `engine.py`.
FOLDERS = {
    "primdnn": "api",
    "primdnn.graph": "graph",
    "primdnn.primitives": "primitives",
    "primdnn.engine": "engine",
    "primdnn.cdefs": "cdefs",
}


class BuildLibrary(build_ext):
    def build_extension(self, ext: Extension) -> None:
        library = runpy.run_path(str(Path("cdefs", "build.py")))
        # An editable install gets a temporary folder, but `make build` should find its objects.
        folder = Path("build/objects" if self.editable_mode else self.build_temp)
        ext.sources = [str(library["write_binding"](folder, ext.name))]
        ext.extra_objects = ext.depends = [str(path) for path in library["compile_all"](folder)]
        super().build_extension(ext)


setup(
    package_dir=FOLDERS,
    packages=[
        ".".join((name, *marker.parent.relative_to(folder).parts))
        for name, folder in FOLDERS.items()
        for marker in sorted(Path(folder).rglob("__init__.py"))
    ],
    package_data={"primdnn": ["py.typed", "*.pyi"], "primdnn.cdefs": ["*.pyi"]},
    include_package_data=False,
    ext_modules=[
        Extension(
            "primdnn.cdefs._native",
            sources=[],
            include_dirs=["cdefs/include"],
            libraries=["m", "pthread"],
            extra_compile_args=["-O1", "-g0"],
            py_limited_api=True,
        )
    ],
    cmdclass={"build_ext": BuildLibrary},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
