"""The package's shape: imports point one way, and all that they name is declared."""

import ast
import configparser
import re
import sys
from importlib import metadata
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "pycbc_dlwave"
TOP = "top-level modules"


def documented_layers():
    """Return the first column of the table of packages, from the top down."""
    page = (ROOT / "docs/development.md").read_text()
    layout = page.partition("## Layout")[2].partition("\n## ")[0]
    return re.findall(rf"^\| `?(\w+(?=/`)|{TOP})", layout, re.MULTILINE)


def imports_of(path):
    """Yield every module that a file imports, inside functions too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layer_of(name):
    return name if (PACKAGE / name).is_dir() else TOP


def test_the_manual_lists_every_package_and_few_modules_stand_at_the_top():
    packages = {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    assert sorted(documented_layers()) == sorted([*packages, TOP])
    assert len(list(PACKAGE.glob("*.py"))) <= 8


def test_imports_point_down_the_manuals_table():
    layers = documented_layers()
    upward = []
    for path in PACKAGE.rglob("*.py"):
        own = layer_of(path.relative_to(PACKAGE).parts[0])
        for module in imports_of(path):
            package, _, rest = module.partition(".")
            if package != PACKAGE.name or rest == "__version__":
                continue
            if layers.index(layer_of(rest.partition(".")[0] or "__init__")) < layers.index(own):
                upward.append(f"{path.relative_to(ROOT)} imports {module}")
    assert not upward


def normalise(name):
    return re.sub(r"[-_.]+", "-", name).lower()


@pytest.fixture(scope="module")
def declared():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    lines = [setup["options"]["install_requires"], *setup["options.extras_require"].values()]
    return {normalise(name) for name in re.findall(r"(?:^|\[)([\w.-]+)", "\n".join(lines), re.M)}


def test_every_imported_package_is_declared(declared):
    names = {name.partition(".")[0] for path in PACKAGE.rglob("*.py") for name in imports_of(path)}
    owners = metadata.packages_distributions()
    undeclared = {
        name
        for name in names - sys.stdlib_module_names - {PACKAGE.name}
        if not declared & {normalise(owner) for owner in owners.get(name, [name])}
    }
    assert not undeclared
