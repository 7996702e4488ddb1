"""Imports point one way, and `import moran` loads nothing heavy that it does not need."""

import ast

import pytest

from tests.support import ROOT, run_python

# A room may import those in later layers only.
LAYERS = [
    ["moran"],
    ["moran.analyses", "moran.plot"],
    ["moran.estimators"],
    ["moran.engine", "moran.models"],
    ["moran.compiler", "moran.io"],
    ["moran.warnings", "moran.version"],
    ["discretization"],
]
DEPTH = {room: depth for depth, layer in enumerate(LAYERS) for room in layer}
PART_OF = {"moran.selection": "moran.engine", "moran.__init__": "moran"}
SOURCES = [path for name in ("moran", "discretization") for path in (ROOT / name).rglob("*.py")]


def room_of(module):
    parts = module.split(".")
    room = ".".join(parts[:2]) if parts[0] == "moran" else parts[0]
    return PART_OF.get(room, room)


def imported_by(node):
    """What is imported, inside functions too. Relative imports stay in their room."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and not node.level:
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    else:
        for child in ast.iter_child_nodes(node):
            yield from imported_by(child)


@pytest.fixture(scope="module")
def imports():
    return [
        (".".join(path.relative_to(ROOT).with_suffix("").parts), name)
        for path in SOURCES
        for name in imported_by(ast.parse(path.read_text(encoding="utf-8")))
    ]


def test_imports_point_down(imports):
    rooms = [(module, name, room_of(module), room_of(name)) for module, name in imports]
    inner = [entry for entry in rooms if entry[3].startswith(("moran", "discretization"))]
    assert inner
    upward = [(m, n) for m, n, own, other in inner if own != other and DEPTH[other] <= DEPTH[own]]
    assert upward == []


def test_the_library_imports_no_oracle_and_no_test_code(imports):
    banned = {"sdeint", "statsmodels", "validation", "benchmarks", "tests"}
    assert [(module, name) for module, name in imports if room_of(name) in banned] == []


def test_the_ground_floor_imports_no_compiler(imports):
    own = {room_of(name) for module, name in imports if room_of(module) == "discretization"}
    assert "numpy" in own
    assert not own & {"numba", "llvmlite"}


def test_what_an_import_loads():
    printed = run_python(
        "import sys, discretization; print(*sys.modules); import moran; print(*sys.modules)"
    )
    ground, whole = (set(line.split()) for line in printed.splitlines())
    assert not ground & {"moran", "numba", "llvmlite"}
    heavy = {f"scipy.{name}" for name in ("stats", "integrate", "optimize", "special", "sparse")}
    by_xarray = set(run_python("import sys, xarray; print(*sys.modules)").split())
    assert not (whole - by_xarray) & {"sdeint", "matplotlib", "distributed", *heavy}
