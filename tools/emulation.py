"""Build a Python for Arm or for Windows that runs on x86-64 Debian 12.

Needs `apt-get install qemu-user-static wine wine64 binutils`, and micromamba for Windows' Python.
Emulation shows faults, not speed.
"""

import shlex
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

SOURCE = Path(__file__).resolve().parents[1] / "src"


class Python(NamedTuple):
    # A shell script that stands in for the interpreter.
    launcher: Path
    site_packages: Path
    # In uv's spelling.
    platform: str


Builder = Callable[[Path, str], Python]


def arm(folder: Path, version: str) -> Python:
    _require("qemu-aarch64-static", "apt-get", "dpkg")
    root = folder / "root"
    interpreter = root / "usr" / "bin" / f"python{version}"
    if not (folder / "pyvenv.cfg").exists():
        _unpack_arm_packages(folder / "apt", root, f"python{version}", "libstdc++6", "libgomp1")
        (folder / "pyvenv.cfg").write_text(f"home = {interpreter.parent}\n")
    # `-0` makes the script `sys.executable`, so that child processes are emulated too.
    command = f'exec qemu-aarch64-static -cpu cortex-a72 -L {_quoted(root)} -0 "$0"'
    launcher = _launcher(folder, {}, f'{command} {_quoted(interpreter)} "$@"')
    site_packages = folder / "lib" / f"python{version}" / "site-packages"
    return Python(launcher, site_packages, "aarch64-manylinux_2_36")


def windows(folder: Path, version: str) -> Python:
    _require("wine", "micromamba", "ld")
    root = folder / "root"
    if not (shim := root / "bcryptprimitives.dll").exists():
        target = "--platform=win-64", "--channel=conda-forge", f"python={version}"
        _run("micromamba", "create", "--yes", "--quiet", "--prefix", root, *target)
        # Extensions written in Rust need a function that Wine 8 has only under another name.
        exports = folder / "shim.def"
        exports.write_text(
            f"LIBRARY {shim.name}\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n"
        )
        _run("ld", "-m", "i386pep", "--dll", "-e", "0", "-o", shim, exports)
    variables = {
        "WINEPREFIX": folder / "wine",
        "WINEDEBUG": "-all",
        # No installer or debugger may open a window, and Microsoft's C library outranks Wine's.
        "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe=;ucrtbase=n,b",
        "WINEPATH": f"Z:{root};Z:{root}/Library/bin",
        "PYTHONPATH": f"Z:{SOURCE}",
    }
    # Under Wine, Python starts only if all three streams are pipes.
    command = f'echo | wine {_quoted(root / "python.exe")} "$@" 2>&1 | cat'
    launcher = _launcher(folder, variables, command, drive="Z:")
    return Python(launcher, root / "Lib" / "site-packages", "x86_64-pc-windows-msvc")


def _unpack_arm_packages(state: Path, root: Path, *packages: str) -> None:
    """APT gets a state of its own, so the host's packages stay as they are."""
    for part in ("lists", "cache/archives"):
        (state / part / "partial").mkdir(parents=True, exist_ok=True)
    (state / "status").touch()
    settings = {
        "Dir::State::Lists": state / "lists",
        "Dir::State::status": state / "status",
        "Dir::Cache": state / "cache",
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    _run(*apt, "update")
    _run(*apt, "install", "--download-only", "--no-install-recommends", *packages)
    for archive in (state / "cache" / "archives").glob("*.deb"):
        _run("dpkg", "--extract", archive, root)


def _launcher(folder: Path, variables: dict[str, object], command: str, drive: str = "") -> Path:
    # Bytecode and kernels stay apart from the host's. A test may name a cache of its own.
    lines = [
        "#!/bin/bash",
        "set -o pipefail",
        f"export PYTHONPYCACHEPREFIX={_quoted(f'{drive}{folder}/bytecode')}",
        f"export NUMBA_CACHE_DIR=${{NUMBA_CACHE_DIR:-{_quoted(f'{drive}{folder}/kernels')}}}",
        *(f"export {name}={_quoted(value)}" for name, value in variables.items()),
        command,
    ]
    launcher = folder / "bin" / "python"
    launcher.parent.mkdir(exist_ok=True)
    launcher.write_text("\n".join(lines) + "\n")
    launcher.chmod(0o755)
    return launcher


def _require(*programs: str) -> None:
    if missing := [program for program in programs if not shutil.which(program)]:
        raise SystemExit(f"{', '.join(missing)} not found. {__doc__}")


def _quoted(value: object) -> str:
    return shlex.quote(str(value))


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True)
