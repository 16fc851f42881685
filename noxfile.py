"""Run the tests on other releases and platforms: `nox`, or `nox -s arm -- tests/test_score.py`.

The `arm` and `windows` sessions need x86-64 Debian 12. `tools/emulation.py` lists what else.
"""

import sys
from pathlib import Path

import nox

sys.path.insert(0, str(Path(__file__).parent / "tools"))
import emulation

nox.options.default_venv_backend = "uv"
nox.options.reuse_venv = "yes"

PYTHON = "3.11"
EXTRAS = nox.project.load_toml("pyproject.toml")["project"]["optional-dependencies"]
USERS_EXTRAS = sorted(EXTRAS.keys() - {"bench", "dev", "test"})
# All of `dev` but its pin of PyTorch.
TEST_PACKAGES = [
    *("-e", f".[test,{','.join(USERS_EXTRAS)}]"),
    *(name for name in EXTRAS["dev"] if not name.startswith(("losskit[", "torch=="))),
]


@nox.session(python=PYTHON)
def oldest(session: nox.Session) -> None:
    """The oldest release that pyproject.toml allows of each dependency."""
    pins = str(Path(session.create_tmp()) / "oldest.txt")
    Path(pins).unlink(missing_ok=True)
    options = ["--resolution=lowest-direct", *(f"--extra={extra}" for extra in USERS_EXTRAS)]
    session.run_install("uv", "pip", "compile", "-q", "pyproject.toml", *options, "-o", pins)
    session.install(*TEST_PACKAGES, "--constraints", pins)
    session.run("pytest", *session.posargs)


@nox.session(python=PYTHON)
def newest(session: nox.Session) -> None:
    """The newest release of each dependency."""
    session.install("--upgrade", *TEST_PACKAGES)
    session.run("pytest", *session.posargs)


@nox.session(venv_backend="none")
def arm(session: nox.Session) -> None:
    """Linux on Arm under QEMU, without PyTorch."""
    _test_emulated(session, emulation.arm)


@nox.session(venv_backend="none")
def windows(session: nox.Session) -> None:
    """Windows under Wine, without PyTorch."""
    # Any use of joblib's worker processes hangs under Wine 8.
    with_joblib = "tests/test_sklearn.py::test_parallel_grid_search_over_a_pipeline"
    _test_emulated(session, emulation.windows, "--deselect", with_joblib)


def _test_emulated(session: nox.Session, build: emulation.Builder, *options: str) -> None:
    folder = (session.cache_dir.parent / session.name).resolve()
    python = build(folder, PYTHON)
    session.run(
        *("uv", "pip", "install", "-q", "-e", ".[test]", f"--target={python.site_packages}"),
        *(f"--python-platform={python.platform}", f"--python-version={PYTHON}"),
        external=True,
    )
    session.run(python.launcher, "-m", "pytest", *options, *session.posargs, external=True)
