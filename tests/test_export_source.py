"""Names, linking, the self-test, and what each language promises."""

import re

import pytest
from exported import (
    C99,
    JAVAC,
    STRICT,
    answers,
    call,
    category,
    number,
    run_c,
    run_java,
    untrained,
)

from losskit import export
from losskit.export.identifiers import Scope, words_of
from losskit.tables.encoding import Target

AWKWARD = [
    *['say "hi"', "it's", "*/ int x; /*", "/*/", "// no", "back\\", "\\u000a", "\\\\u0022", "\\é"],
    *[
        "two\nlines\r!",
        "what??/",
        "???!",
        "%s%n",
        "{{ x }}",
        "{% y %}",
        "@deprecated",
        "<b>&",
        '"""',
    ],
    *["class", "int", "new", "null", "true", "errno", "linux", "not", "_", "__x__", "3d", "7"],
    *[
        "温度",
        "湿度",
        "температура",
        "🙂",
        "\u202eright",
        "é\x7f1",
        "a b",
        "a_b",
        "a-b",
        "a b 1",
        "ab",
    ],
    *["unsure", "sure", "missing", "unseen", "class count", "far reading", "label", "status", "X"],
    *["string", "readings", "shares", "text", "values", "m1", "m1 x category", "long " * 700 + "!"],
]


@pytest.mark.parametrize("build", ["sanitized C", "C++", "Java"])
def test_any_name_is_safe(tmp_path, build):
    numbers = untrained([*map(number, AWKWARD)], Target("*/ \\u000a ??/", AWKWARD))
    columns = untrained([category(name, "x", "y") for name in AWKWARD], Target("*/ \\u000a ??/"))
    # Each category votes for the class of its own name.
    echo = untrained([category("which", *AWKWARD)], AWKWARD, hidden=())
    echo.network.parameters[...] = 0
    echo.network.weights[0][range(len(AWKWARD)), range(len(AWKWARD))] = 9
    one_missing = [["nan" if name == gap else 0 for name in AWKWARD] for gap in AWKWARD]
    one_unseen = [["z" if name == odd else "x" for name in AWKWARD] for odd in AWKWARD]
    cases = [(numbers, one_missing), (columns, one_unseen), (echo, [[name] for name in AWKWARD])]
    missing, unseen, echoed = answers(tmp_path, build, cases)
    assert [answer.column for answer in missing] == AWKWARD
    assert [answer.column for answer in unseen] == AWKWARD
    # Even "null" is a category, in a model that has one of that name.
    assert [answer.label for answer in echoed] == AWKWARD


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("leftRPM", "left rpm"),
        ("pH", "ph"),
        ("Größe (cm)", "grosse cm"),
        ("Ørsted", "orsted"),
        ("A+", "a plus"),
        ("-1.5", "minus 1 5"),
        ("<=50K", "at most 50k"),
        ("left-right", "left right"),
        ("温度 1", ""),
    ],
)
def test_words_of_a_name(name, words):
    assert words_of(name) == words.split()


def test_colliding_names_cannot_be_guessed_wrongly():
    scope = Scope()
    names = ["a b", "a_b", "a b 1", "c d", "c-d", "速度"]
    assert scope.claim(names, "_".join, "n") == ["a_b_2", "a_b", "a_b_1", "c_d_1", "c_d_2", "n_6"]
    assert [name for name, _ in scope.renamed] == ["a b", "c d", "c-d", "速度"]


def test_names_of_standard_macros(tmp_path):
    export.write(untrained([number("x")], ["max", "pi"]), tmp_path / "size.h")
    export.write(untrained([number("x")], ["max", "pi"]), tmp_path / "m.h")
    statement = 'printf("%s %s", size_label_name(SIZE_MAX_), m_label_name(M_PI_));'
    assert run_c(tmp_path, statement, ["size.h", "m.h"], ["gcc"]) == "max pi"


def test_two_files_share_two_models(tmp_path):
    for name in ("one", "two"):
        export.write(untrained([number("x"), category("c", name, "b")]), tmp_path / f"{name}.h")
    includes = '#include "one.h"\n#include "two.h"\n#include "one.h"\n'
    (tmp_path / "other.cpp").write_text(
        f'{includes}extern "C" int other(void) {{ return one_self_test() + two_self_test(); }}\n'
    )
    (tmp_path / "idle.c").write_text(includes)
    call(tmp_path, "g++", "-std=c++20", *STRICT, "-c", "other.cpp")
    statement = 'int other(void); printf("%d", other() + one_self_test() + two_self_test());'
    assert run_c(tmp_path, statement, ["one.h", "two.h"], [*C99, "other.o", "idle.c"]) == "4"


def test_another_model_of_the_same_name_does_not_pass_for_the_first(tmp_path):
    for mean in (0, 1):
        (tmp_path / str(mean)).mkdir()
        export.write(untrained([number("x", mean)]), tmp_path / str(mean) / "model.h")
    with pytest.raises(AssertionError, match="model_readings"):
        run_c(tmp_path, "", ["0/model.h", "1/model.h"])


def test_a_raw_code_or_a_forgotten_reading_is_unsure(tmp_path):
    features = [category("gear", "0", "1", ""), category("side", "left", "right"), number("x")]
    export.write(untrained(features), tmp_path / "model.h")
    show = "puts(model_status_name(model_predict(&r, 0).status));"
    steps = [
        "model_readings r; model_clear(&r); r.side = model_side_from_text(NULL);",
        "r.side = MODEL_SIDE_LEFT;",
        "r.x = 1;",
        "r.gear = 0;",
        "r.gear = 1;",
        "r.gear = (int)MODEL_SIDE_LEFT;",
        "r.gear = MODEL_GEAR_1;",
    ]
    statuses = run_c(tmp_path, show.join([*steps, ""])).splitlines()
    assert statuses == [*["missing reading"] * 2, "sure", *["unseen category"] * 3, "sure"]


@pytest.mark.parametrize("suffix", [".h", ".java"])
def test_self_test_finds_faults(tmp_path, suffix):
    model = untrained([number("x", 0.25, 1.75), number("y")])
    # No trial wakes this unit, so only the checksum covers its weights.
    model.network.biases[0][0], model.network.weights[1][0, 0] = -99, 0.625
    softmax, nan_check = {
        ".h": ("/= total", "bits < NAME_INFINITY_BITS"),
        ".java": ("/ total", "Double.isFinite(reading)"),
    }[suffix]
    faults = [("", ""), ("0.625", "0.626"), ("1.75", "1.8"), (softmax, softmax + " / 2")]
    faults += [(nan_check, "1 > 0"), ("reading > ", "0 > ")]
    names = [f"M{n}" for n in range(len(faults))]
    for name, (right, wrong) in zip(names, faults, strict=True):
        text, right = export.generate(model, name + suffix).text, right.replace("NAME", name)
        assert right in text
        (tmp_path / (name + suffix)).write_text(text.replace(right, wrong))
    files = [name + suffix for name in names]
    if suffix == ".h":
        calls = [f'printf("%d", {name.lower()}_self_test());' for name in names]
        assert run_c(tmp_path, "".join(calls), files) == "100000"
    else:
        calls = [f"System.out.print({name}.selfTest() ? 1 : 0);" for name in names]
        assert run_java(tmp_path, "".join(calls), *files) == "100000"


def test_java_allocates_nothing_and_shares_nothing(tmp_path):
    features = [number("x"), category("side", "left", "right")]
    model = untrained(features, Target("y"), hidden=(64, 64), activation="tanh")
    export.write(model, tmp_path / "Speed.java")
    export.write(untrained(features), tmp_path / "Kind.java")
    statements = """
        var memory = (com.sun.management.ThreadMXBean)
            java.lang.management.ManagementFactory.getThreadMXBean();
        var readings = new Kind.Readings();
        var prediction = new Kind.Prediction();
        long before = 0;
        for (int i = 0; i < 20_000; i++) {
          if (i == 10_000) before = memory.getCurrentThreadAllocatedBytes();
          readings.x = i % 50;
          readings.side = i % 7 == 0 ? null : Kind.Side.fromText("left");
          Kind.predict(readings, 0.5, prediction);
        }
        System.out.println((memory.getCurrentThreadAllocatedBytes() - before) / 10_000);

        var shared = new Speed.Prediction();
        System.out.println(java.util.stream.IntStream.range(0, 20_000).parallel().allMatch(i -> {
          var own = new Speed.Readings();
          own.x = i / 1e4;
          own.side = Speed.Side.RIGHT;
          return Speed.predict(own, shared) == Speed.predict(own, new Speed.Prediction());
        }));
    """
    assert run_java(tmp_path, statements, "Speed.java", "Kind.java").split() == ["0", "true"]


def test_java_compiles_past_100_000_weights(tmp_path):
    model = untrained([number(f"pixel {n}") for n in range(784)], "0123456789", hidden=(128,))
    assert model.network.parameters.size > 100_000
    source = export.write(model, tmp_path / "Digits.java")
    assert run_java(tmp_path, "System.out.print(Digits.selfTest());", "Digits.java") == "true"
    size = sum(path.stat().st_size for path in tmp_path.glob("Digits*.class"))
    assert 0.9 * source.flash_bytes <= size <= source.flash_bytes


def test_stated_size_of_small_classes(tmp_path):
    models = {
        "Plain": untrained([number("x"), number("y")], Target("z")),
        "Named": untrained([number("x"), *(category(c, *"abcdefgh") for c in "uvw")]),
    }
    sources = {name: export.write(m, tmp_path / f"{name}.java") for name, m in models.items()}
    call(tmp_path, *JAVAC, *(f"{name}.java" for name in models))
    for name, source in sources.items():
        size = sum(path.stat().st_size for path in tmp_path.glob(f"{name}*.class"))
        assert 0.7 * source.flash_bytes <= size <= source.flash_bytes


HEAP = """
class Heap {
  static long used() {
    System.gc();
    return java.lang.management.ManagementFactory.getMemoryPoolMXBeans().stream()
        .filter(pool -> pool.getType() == java.lang.management.MemoryType.HEAP)
        .mapToLong(pool -> pool.getCollectionUsage().getUsed()).sum();
  }

  public static void main(String[] names) throws Exception {
    for (String name : names) {
      long before = used();
      Class.forName(name).getMethod("selfTest").invoke(null);
      System.out.println(used() - before);
    }
  }
}
"""


def test_stated_heap(tmp_path):
    models = {
        # The first model also pays for the JDK's own classes, which the estimate leaves out.
        "First": untrained([number("a", 0.123456789), category("b", "c", "1")]),
        "Tiny": untrained([number("x"), number("y")], Target("z"), hidden=(4,)),
        "Usual": untrained([number(name, 900, 400) for name in "rgbp"], hidden=(64, 32)),
        "Named": untrained([category(f"c{n}", "on", "off") for n in range(30)], hidden=(2,)),
    }
    sources = [export.write(model, tmp_path / f"{name}.java") for name, model in models.items()]
    (tmp_path / "Heap.java").write_text(HEAP)
    call(tmp_path, *JAVAC, "Heap.java", *(f"{name}.java" for name in models))
    # This collector then leaves no dead objects in what it counts.
    java = ["java", "-XX:+UseSerialGC", "-XX:MarkSweepDeadRatio=0", "-cp", "."]
    sizes = call(tmp_path, *java, "Heap", *models).split()
    for source, size in zip(sources[1:], sizes[1:], strict=True):
        assert int(size) <= source.ram_bytes <= 1.2 * int(size) + 5000


@pytest.mark.parametrize("name", ["game_pieces.h", "GamePieces.java"])
def test_ordinary_output_is_tidy(name):
    model = untrained([number("red", 800, 300), category("light", "on", "off")], hidden=(64, 32))
    text = export.generate(model, name).text
    assert text == export.generate(model, name).text
    assert text.startswith("/*\n * Predicts ")
    assert [line for line in text.splitlines() if len(line) > 100 or line.endswith(" ")] == []
    assert not re.search(r"\n\n\n", text)


@pytest.mark.parametrize("name", ["model.h", "Model.java"])
def test_each_reading_shows_its_limits(name):
    features = [number("counts", 250, 75), number("lux", 2001, 1000, marks_gaps=True)]
    text = export.generate(untrained(features), name).text
    assert "about 100 to 400; unsure outside 10 to 850" in text
    assert "about 1 to 4000 or missing; unsure outside 0.1 to 10000" in text
