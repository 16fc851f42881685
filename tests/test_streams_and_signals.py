"""The command as a process: redirected or closed streams, and signals."""

import os
import signal
import subprocess
import sys
import time

import pytest
from commands import as_csv, readings, run, saved

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell and signals")
LOSSKIT = [sys.executable, "-m", "losskit"]
WRITE = """
import pathlib, sys
from losskit._files import replacing
with replacing(pathlib.Path(sys.argv[1])) as file:
    file.write(b"new\\n")
"""


def shell(line, *command, **options):
    """Run `line`, in which "$@" stands for `command`."""
    arguments = ["sh", "-c", line, "sh", *command]
    return subprocess.run(arguments, capture_output=True, text=True, timeout=240, **options)


@pytest.fixture(scope="module")
def predict(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    table, model = saved(folder, readings()), folder / "model.safetensors"
    run("train", table, "--target", "piece", "--epochs", 1, "-o", model)
    return ["predict", str(model), str(table)]


def test_predictions_are_appended_to_a_log(predict, tmp_path):
    log = saved(tmp_path, "earlier\n", "log.txt")
    shell('"$@" -o /dev/stdout >> log.txt', *LOSSKIT, *predict, cwd=tmp_path, check=True)
    assert log.read_text() == "earlier\n" + run(*predict).stdout


@pytest.mark.parametrize(
    ("name", "number"),
    [("/dev/stderr", 2), ("/dev/fd/3", 3), ("/proc/self/fd/3", 3), ("link", 1)],
)
def test_a_descriptor_is_written_at_its_position(name, number, tmp_path):
    if name.startswith("/proc") and sys.platform != "linux":
        pytest.skip("there is no /proc")
    (tmp_path / "link").symlink_to("/dev/stdout")
    line = f'(echo before >&{number}; "$@"; echo after >&{number}) {number}> log.txt'
    shell(line, sys.executable, "-c", WRITE, name, cwd=tmp_path, check=True)
    assert (tmp_path / "log.txt").read_text() == "before\nnew\nafter\n"


@pytest.mark.skipif(sys.platform != "linux", reason="there is no /proc")
def test_the_descriptor_of_another_process_is_appended_to(tmp_path):
    with saved(tmp_path, "before\n", "log.txt").open("a") as log:
        name = f"/proc/{os.getpid()}/fd/{log.fileno()}"
        subprocess.run([sys.executable, "-c", WRITE, name], check=True)
    assert (tmp_path / "log.txt").read_text() == "before\nnew\n"


def test_closed_standard_output(predict):
    result = shell('"$@" >&-', *LOSSKIT, *predict)
    assert (result.returncode, result.stderr) == (0, run(*predict).stderr)


def test_errors_stay_out_of_the_results_when_standard_error_is_closed():
    result = shell('"$@" 2>&-', *LOSSKIT, "predict", "absent.safetensors", "absent.csv")
    assert (result.returncode, result.stdout) == (1, "")


@pytest.mark.parametrize("option", ["--version", "--help", None])
def test_a_reader_that_has_gone(option, predict):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*LOSSKIT, option] if option else [*LOSSKIT, *predict]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, "" if option else run(*predict).stderr)


@pytest.mark.skipif(sys.platform != "linux", reason="there is no /dev/full")
def test_a_full_disk_under_standard_output():
    result = shell('"$@" --help > /dev/full', *LOSSKIT)
    assert result.returncode == 1
    assert result.stderr.startswith("Error: No space left")
    assert result.stderr.count("\n") == 1


def signalled(command, name, is_ready, temporary, given=b""):
    """The exit status after a signal, which is sent once `is_ready()`."""
    number = getattr(signal, name)
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(temporary)},
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        try:
            process.stdin.write(given)
            process.stdin.flush()
            deadline = time.monotonic() + 200
            while not is_ready():
                assert process.poll() is None, process.stderr.read()
                assert time.monotonic() < deadline
                time.sleep(0.02)
            process.send_signal(number)
            process.wait(60)
        finally:
            process.kill()
        assert b"Traceback" not in process.stderr.read()
    return process.returncode - 128


def test_sigterm_leaves_no_copy_of_the_table(tmp_path):
    header, *rows = readings()
    command = [*LOSSKIT, "train", "/dev/stdin", "--target", "piece"]
    table = as_csv([header, *rows * 1000]).encode()

    def has_copy():
        return any(path.is_file() for path in tmp_path.rglob("*"))

    assert signalled(command, "SIGTERM", has_copy, tmp_path, table) == signal.SIGTERM
    assert list(tmp_path.iterdir()) == []


def test_sighup_leaves_the_old_output_and_no_draft(predict, tmp_path):
    output = saved(tmp_path, "old", "predictions.csv")
    # Stall while the draft is whole, but not yet in its place.
    script = "import os, time; os.fsync = lambda _: time.sleep(240); import losskit.__main__"
    command = [sys.executable, "-c", script, *predict, "-o", output]

    def has_draft():
        return any(tmp_path.glob("*.draft"))

    assert signalled(command, "SIGHUP", has_draft, tmp_path) == signal.SIGHUP
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
