"""Compiles the sampler while ppl is installed, so that a first fit need not. See setup.cfg too."""

import shutil
import sys
from pathlib import Path

from setuptools import setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.editable_wheel import editable_wheel

ROOT = Path(__file__).resolve().parent
PREBUILT = Path("ppl_core", "native", "prebuilt")


def prebuild(root: Path) -> bool:
    """Fill the folder under `root`, and tell whether that worked. ppl can do without it."""
    folder = root / PREBUILT
    shutil.rmtree(folder, ignore_errors=True)
    sys.path.insert(0, str(ROOT))
    try:
        from samplers import library

        library.prebuild(folder)
    except Exception as error:  # such as no compiler, or no NumPy in a build that is not isolated
        print(f"The sampler will be compiled on first use: {error}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
    return folder.is_dir()


class Wheel(bdist_wheel):
    """With compiled code it is for one platform, but still for any Python."""

    def run(self) -> None:
        if prebuild(Path(self.bdist_dir)):
            self.root_is_pure = False
            self.distribution.has_ext_modules = lambda: True
        super().run()

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


class EditableWheel(editable_wheel):
    def run(self) -> None:
        prebuild(ROOT)
        super().run()


setup(cmdclass={"bdist_wheel": Wheel, "editable_wheel": EditableWheel})
