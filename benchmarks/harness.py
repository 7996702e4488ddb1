"""Timing and reporting. Each peer runs in a process of its own, from an environment of its own."""

import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parent.parent
# Each peer, and the environment that it is installed in.
PEERS = {"particles": "particles", "cuthbert": "jax", "pypomp": "jax", "jax": "jax"}

# The last line of a script that measures its own peak memory, in MiB.
PRINT_PEAK = 'print(int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024)'


class Timing(NamedTuple):
    """The speed of a run, and the log Z that shows it solved the same problem as the others."""

    ns_per_particle_step: float
    log_z: float


def seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def let_threads_rest() -> None:
    """After a matrix product BLAS's threads spin for a while, and would take a core from the next run."""
    time.sleep(0.3)


def best_of_three(run: Callable[[], float], particle_steps: int) -> Timing:
    """Time `run`, which returns log Z: once to warm it up, then the fastest of three."""
    let_threads_rest()
    run()
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        log_z = float(run())
        seconds.append(time.perf_counter() - start)
    return Timing(min(seconds) / particle_steps * 1e9, log_z)


def time_peer(peer: str, workload_name: str, n_particles: int, n_steps: int) -> Timing:
    """Time one of `PEERS` over `n_steps` Euler steps, installing it first if need be."""
    case = [peer, workload_name, str(n_particles), str(n_steps)]
    command = [environment(PEERS[peer]), "-m", "benchmarks.peers", *case]
    output = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout
    return Timing(**json.loads(output.splitlines()[-1]))


def ask_peer(name: str, module: str, case: Mapping[str, Any]) -> list[str]:
    """The lines that a module of `peers` prints in the environment `name`, given a case as JSON."""
    command = [environment(name), "-m", f"benchmarks.peers.{module}"]
    return subprocess.check_output(
        command, cwd=ROOT, input=json.dumps(case), text=True
    ).splitlines()


def environment(name: str) -> str:
    """The Python of `.venv-<name>`, built from `requirements-<name>.txt` if missing or stale."""
    folder, requirements = ROOT / f".venv-{name}", ROOT / "benchmarks" / f"requirements-{name}.txt"
    python, installed = str(folder / "bin" / "python"), folder / requirements.name
    if not installed.exists() or installed.read_text() != requirements.read_text():
        print(f"Installing {requirements.name} in {folder.name}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", requirements], check=True)
        installed.write_text(requirements.read_text())  # last, so a broken install is redone
    return python


def hardware() -> str:
    """The processor, its widest vector instructions and the usable cores, in one line."""
    from llvmlite import binding  # here, as this module is also imported where peers run

    features = binding.get_host_cpu_features()
    widths = {"avx512f": "AVX-512", "avx2": "AVX2", "sve": "SVE", "neon": "NEON"}
    vectors = next((label for key, label in widths.items() if features.get(key)), "narrow vectors")
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return (
        f"{cores} cores of {platform.machine()} {binding.get_host_cpu_name()} ({vectors}), "
        f"{platform.system()}, Python {platform.python_version()}"
    )


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table that also lines up as plain text. Floats get three figures, or all their units."""
    cells = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in cells)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)
