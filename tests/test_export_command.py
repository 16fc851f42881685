"""The command, its refusals, and the page that documents it."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from commands import error_of, run, run_json, saved
from exported import C99, JAVAC, STRICT, call, category, number, untrained

from losskit import export, nn
from losskit.experiments.examples import EXAMPLES

PAGE = (Path(__file__).parents[1] / "docs" / "export.md").read_text("utf-8")


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nn.save(untrained([number("class"), number("x")]), "model")
    return "model"


def test_command_states_sizes_and_new_names(model):
    result = run_json("export", model, "-o", "2027 Game-Pieces.h")
    source = export.generate(model, "2027 Game-Pieces.h")
    assert Path("2027 Game-Pieces.h").read_text() == source.text
    assert "model_2027_game_pieces_predict(" in source.text
    assert result == {
        "language": "C",
        "flash_bytes": source.flash_bytes,
        "ram_bytes": source.ram_bytes,
        "renamed": [{"name": "class", "identifier": "class_"}],
    }
    for name in ("a.h", "A.java"):
        printed = run("export", model, "-o", name).stdout
        assert re.search(r"(?s)KiB of flash.* of RAM.*'class' is called class_", printed)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-o model.c", "must end in .h"),
        ("-o model.h --package frc.robot", "package is for Java"),
        ("-o math.h", "cannot be called 'math'"),
        ("-o features.h", "<features.h>"),
        ("-o String.h", "<string.h>"),
        ("-o 模型.h", "Latin"),
        ("-o game-pieces.java", "like GamePieces.java"),
        ("-o Math.java", "cannot be called 'Math'"),
        ("-o A.java --package frc.2027", "like frc.robot"),
        ("-o A.java --package frc.new", "like frc.robot"),
        ("-o A.java --package frc;", "like frc.robot"),
        ("-o model", "would replace"),
        ("-o nowhere/model.h", "folder missing"),
    ],
)
def test_bad_arguments(model, arguments, cause):
    assert cause in error_of("export", model, *arguments.split())
    assert [path.name for path in Path().iterdir()] == [model]


def with_parameters(value):
    model = untrained([number("x")], hidden=(3, 3))
    model.network.parameters[...] = value
    return model


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: nn.Network([2, 3]), "bare network"),
        (lambda: untrained([number("x")], hidden=(1500, 1500)), "limit for export is 2,000,000"),
        (lambda: untrained([number("x")], hidden=[1] * 100), "101 layers"),
        (lambda: untrained([number(str(n)) for n in range(2501)]), "2,501 columns"),
        (lambda: untrained([number("x")], map(str, range(2001))), "2,001 names"),
        (lambda: untrained([number("é" * 2001)]), "4,002 bytes"),
        (lambda: untrained([number("x", 1e305)]), "change its unit"),
        (lambda: untrained([category("c", "a b", "a  b")]), "two spellings"),
        (lambda: with_parameters(np.nan), "no finite float32"),
        (lambda: with_parameters(1e15), "could overflow"),
    ],
)
def test_unfit_models_leave_the_old_file(tmp_path, make, cause):
    (path := tmp_path / "model.h").write_text("old")
    with pytest.raises(ValueError, match=cause):
        export.write(make(), path)
    assert path.read_text() == "old"


def test_float64_networks_are_rounded():
    model = untrained([number("x")])
    wide = nn.Network(model.network.sizes, dtype=np.float64)
    wide.parameters[...] = model.network.parameters
    texts = [export.generate(each, "m.h").text for each in (model, replace(model, network=wide))]
    assert texts[0].partition("Layer 1")[2] == texts[1].partition("Layer 1")[2] != ""


C_ROBOT = """
#include <stdio.h>
enum { RED = 1700, GREEN = 1250, BLUE = 400, PROXIMITY = 1300 };
static int saturated;
static float read_sensor(int channel) { return saturated ? 65535.0f : (float)channel; }
static void run_intake(void) { puts("intake"); }
#include "robot.c"
int main(void) {
    if (!robot_init()) return 1;
    for (; saturated < 2; saturated++) robot_loop();
}
"""
JAVA_ROBOT = """
package frc.robot;
class Sensor {
  int getRed() { return 1700; }
  int getGreen() { return 1250; }
  int getBlue() { return 400; }
  int getProximity() { return 1300; }
}
class Robot {
  final Sensor sensor = new Sensor();
  void runIntake() { System.out.println("intake"); }
  public static void main(String[] arguments) {
    var robot = new Robot();
    robot.robotPeriodic();
  }
"""


@pytest.fixture(scope="module")
def walk_through(tmp_path_factory):
    folder = tmp_path_factory.mktemp("robot")
    saved(folder, [*EXAMPLES["game-pieces"](np.random.default_rng(0))], "readings.csv")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        printed = [run(*line.split()).stdout for line in re.findall(r"(?m)^losskit (.*)", PAGE)]
    assert (folder / "readings.csv").read_text().startswith(snippet("csv"))
    assert snippet("text") in "".join(printed)
    return folder


def snippet(language):
    return re.search(f"(?s)```{language}\n(.*?)```", PAGE)[1]


def test_the_page_in_c(walk_through):
    (walk_through / "robot.c").write_text(snippet("c"))
    (walk_through / "main.c").write_text(C_ROBOT)
    call(walk_through, *C99, *STRICT, "main.c", "-o", "main", "-lm")
    assert call(walk_through, "./main") == "intake\nfar reading: red\n"


def test_the_page_in_java(walk_through):
    (walk_through / "Robot.java").write_text(JAVA_ROBOT + snippet("java") + "}")
    call(walk_through, *JAVAC, "Robot.java", "GamePieces.java")
    assert call(walk_through, "java", "-cp", ".", "frc.robot.Robot") == "intake\n"


def test_no_training_row_is_in_the_file(walk_through):
    rows = np.loadtxt(walk_through / "readings.csv", delimiter=",", skiprows=1, usecols=range(4))
    for name in ("game_pieces.h", "GamePieces.java"):
        text = (walk_through / name).read_text()
        numbers = np.array(re.findall(r"(?<![\w.])\d+\.?\d*(?:e[+-]\d+)?", text), float)
        runs = {tuple(run) for run in np.lib.stride_tricks.sliding_window_view(numbers.round(), 4)}
        assert runs.isdisjoint(map(tuple, rows))
