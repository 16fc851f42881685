"""The held-out score is what new rows get, and its interval says how sure that is."""

import numpy as np
import pytest
from commands import error_of, run, run_json, saved
from scipy.signal import lfilter
from scipy.stats import binomtest
from sklearn import metrics

from losskit.experiments.dataset import Choices, Splitting, prepare
from losskit.experiments.measures import Answers
from losskit.experiments.ordering import log_evidence
from losskit.experiments.scores import score
from losskit.experiments.summaries import figure
from losskit.tables.dialect import Dialect
from losskit.tables.labels import Labels
from losskit.tables.reading import read_table

QUICK = "--epochs", 30


def wandering(random, shape, memory=1.0):
    values = lfilter([1], [1, -memory], random.normal(size=shape), axis=0)
    return (values - values.mean(axis=0)) / values.std(axis=0)


def two_classes(values):
    return Labels(["low", "high"], (values > np.median(values)).astype(np.int64))


def written(folder, inputs, target, name="table.csv", **others):
    columns = {f"x{n}": column.round(4) for n, column in enumerate(inputs.T)}
    columns |= others | {"y": target}
    return saved(folder, [[*columns], *zip(*columns.values(), strict=True)], name)


def drifting_noise(seed=0, rows=1000):
    """The inputs have nothing to do with the label."""
    return wandering(np.random.default_rng(seed), (rows, 4)), np.arange(rows) // 50 % 2


def independent(seed=0, rows=300):
    inputs = np.random.default_rng(seed).normal(size=(rows, 3))
    return inputs, (inputs[:, 0] + inputs[:, 1] > 0).astype(int)


def dataset_of(path, holdout=None, **splitting):
    return prepare(
        read_table(path, Dialect(), ["y"]), Choices("y"), holdout, 0, Splitting(**splitting)
    )


def logs(random):
    walks, noise = wandering(random, (2000, 4)), random.normal(size=(2000, 5))
    slow = wandering(random, 2000, 0.99)
    return {
        "walks": (walks, two_classes(slow)),
        "one walk among noise": (np.c_[noise, walks[:, 0]], slow),
        "walks under noise": (walks + 0.7 * noise[:, :4], two_classes(slow)),
        "short memory": (wandering(random, (2000, 8), 0.8), wandering(random, 2000, 0.8)),
        "one change of label": (walks, two_classes(np.arange(2000))),
        "a target that only rises": (walks, np.arange(2000.0)),
        "four devices in turn": (
            wandering(random, (500, 12)).reshape(2000, 3),
            wandering(random, (500, 4)).ravel(),
        ),
        "twenty rows a person": (noise[:100].repeat(20, 0) + 0.3 * noise, slow[::20].repeat(20)),
        "spikes": (np.where(noise[:, :4] > 3, 1e6, walks), slow),
        "missing values": (np.where(noise[:, :4] > 2, np.nan, walks), slow),
    }


def sorted_tables(random):
    inputs = random.normal(size=(2000, 4))
    inputs[:, 1] = inputs[:, 0] + 0.05 * inputs[:, 1]
    numbers = 3 * inputs[:, 0] + 0.1 * inputs[:, 2]
    by_target, by_input = np.argsort(numbers), np.argsort(inputs[:, 0])
    centres, names = 5 * random.normal(size=(10, 4)), [*"abcdefghij"]
    classes, runs = (
        np.sort(random.integers(10, size=2000)),
        random.integers(10, size=100).repeat(20),
    )
    grid = np.stack(np.meshgrid(*[np.arange(7.0)] * 4, indexing="ij"), -1).reshape(-1, 4)
    return {
        "as drawn": (inputs, numbers),
        "by target": (inputs[by_target], numbers[by_target]),
        "by an input": (inputs[by_input], numbers[by_input]),
        "by class": (inputs + centres[classes], Labels(names, classes)),
        "in runs of a class": (inputs + centres[runs], Labels(names, runs)),
        "a grid of settings": (grid, grid @ [4, 3, 2, 1] + np.sin(grid[:, 1])),
    }


@pytest.mark.parametrize("seed", range(3))
def test_logs_are_told_from_sorted_tables(seed):
    def found(tables):
        return [
            name
            for name, (inputs, target) in tables.items()
            if log_evidence(
                dict(zip("abcdefgh", inputs.T, strict=False)), target, np.arange(len(target))
            )
        ]

    random = np.random.default_rng(seed)
    assert found(tables := logs(random)) == [*tables]
    assert found(sorted_tables(random)) == []


def test_drifting_noise_scores_about_chance(tmp_path):
    path = written(tmp_path, *drifting_noise())
    result = run_json("train", path, "--target", "y")
    low, high = result["holdout"]["accuracy_interval"]
    assert result["split"]["method"] == "stretches"
    assert low < 0.5 < high
    assert result["holdout"]["accuracy"] < 0.65
    assert result["constant"]["roc_auc"] == 0.5
    flattered = run_json("train", path, "--target", "y", "--split", "random", "--holdout", 0.2)
    assert flattered["holdout"]["accuracy"] > 0.85
    text = run("train", path, "--target", "y", *QUICK).stdout
    for phrase in ("whole stretches", "neighbouring rows are alike", "no better than a constant"):
        assert phrase in text


def test_a_log_with_a_real_signal_keeps_its_score(tmp_path):
    inputs = wandering(np.random.default_rng(0), (1000, 3), 0.95)
    result = run_json(
        "train", written(tmp_path, inputs, inputs[:, 0].round(3)), "--target", "y", *QUICK
    )
    assert result["split"]["method"] == "stretches"
    assert result["holdout"]["rmse"] < 0.15


def test_stretches_are_whole_and_buffered_also_for_stopping(tmp_path):
    path = written(tmp_path, *drifting_noise())
    dataset = dataset_of(path)
    assert np.count_nonzero(np.diff(dataset.validation)) <= 6
    assert np.array_equal(dataset.cross_validation.fold_of_rows, np.arange(1000) // 200)
    for fold in dataset.cross_validation:
        assert np.count_nonzero(np.diff(fold.validation)) <= 6
        assert 700 <= len(fold.training.truth) < 800
    once = dataset_of(path, 0.2)
    assert (once.cross_validation, len(once.holdout.truth)) == (None, pytest.approx(200, abs=3))
    assert "border on" in " ".join(once.notes)


def test_a_lone_event_is_trained_on_even_where_stopping_would_take_it(tmp_path):
    inputs, labels = drifting_noise()
    labels[300:325] = 2
    dataset = dataset_of(written(tmp_path, inputs, labels))
    assert dataset.validation[[290, 330]].all()
    assert not dataset.validation[300:325].any()


def test_a_shuffled_log_is_put_in_order_by_its_time(tmp_path):
    inputs, labels = drifting_noise()
    order = np.random.default_rng(0).permutation(1000)
    stamps = [f"2024-03-01 10:{n // 60:02}:{n % 60:02}" for n in order]
    dataset = dataset_of(written(tmp_path, inputs[order], labels[order], when=stamps))
    assert np.array_equal(dataset.cross_validation.fold_of_rows, order // 200)


def test_a_log_pasted_twice_keeps_its_copies_together(tmp_path):
    inputs, labels = drifting_noise(rows=500)
    folds = dataset_of(
        written(tmp_path, np.tile(inputs, (2, 1)), np.tile(labels, 2))
    ).cross_validation
    assert np.array_equal(folds.fold_of_rows, np.tile(np.arange(500) // 100, 2))


def test_a_table_sorted_by_class_keeps_its_score(tmp_path):
    inputs, labels = independent()
    order = np.argsort(labels)
    path = written(tmp_path, inputs[order], labels[order], id=range(300))
    result = run_json("train", path, "--target", "y", *QUICK)
    assert result["split"] | {"reason": ""} == {
        "method": "random",
        "reason": "",
        "test": None,
        "folds": 5,
        "scored_rows": 300,
    }
    assert result["rows"] == {"training": 300, "holdout": 0}
    assert result["holdout"]["accuracy"] > 0.93


def test_one_file_for_each_class_is_cut_into_stretches(tmp_path):
    random = np.random.default_rng(0)
    paths = [
        written(
            tmp_path, wandering(random, (200, 3), 0.98) + 9 * centre, [name] * 200, f"{name}.csv"
        )
        for name, centre in zip("abc", np.eye(3), strict=True)
    ]
    result = run_json("train", *paths, "--target", "y", *QUICK)
    assert (result["split"]["method"], result["holdout"]["accuracy"]) == ("stretches", 1)
    for phrase in ("files are no groups", "one unbroken run"):
        assert phrase in " ".join(result["notes"])
    assert "only one file" in error_of("train", *paths, "--target", "y", "--split", "groups")


def people(count=30, rows=15):
    """Each person has traits and a label of their own, and the rows are shuffled."""
    random = np.random.default_rng(0)
    person = random.permutation(count * rows) % count
    inputs = random.normal(size=(count, 6))[person] + 0.05 * random.normal(size=(len(person), 6))
    return inputs, person % 2, person


def test_groups_stay_on_one_side(tmp_path):
    inputs, labels, person = people()
    path = written(tmp_path, inputs, labels, person=person)
    grouped = run_json("train", path, "--target", "y", "--group", "person", *QUICK)
    assert "left out" in [c["use"] for c in grouped["columns"] if c["name"] == "person"]
    assert grouped["holdout"]["accuracy"] < 0.75
    parted = run_json("train", path, "--target", "y", "--drop", "person", *QUICK)
    assert parted["holdout"]["accuracy"] > 0.95

    dataset = dataset_of(path, group="person")
    for sides in (dataset.cross_validation.fold_of_rows, dataset.validation):
        assert len({*zip(person, sides, strict=True)}) == 30
        assert len({*sides}) > 1
    assert len(dataset_of(path, 0.2, group="person").holdout.truth) == 6 * 15


def test_each_file_is_a_group(tmp_path):
    paths = [written(tmp_path, *drifting_noise(seed, 200), f"{seed}.csv") for seed in range(3)]
    result = run_json("train", *paths, "--target", "y", *QUICK)
    assert (result["split"]["method"], result["split"]["folds"]) == ("groups", 3)
    overridden = run_json("train", *paths, "--target", "y", "--split", "stretches", *QUICK)
    assert overridden["split"]["method"] == "stretches"
    copy = saved(tmp_path, paths[0].read_text(), "copy.csv")
    notes = run_json("train", paths[0], copy, "--target", "y", *QUICK)["notes"]
    assert "repeat each other's rows" in " ".join(notes)


def test_a_test_file_gets_scikit_learns_figures_for_the_saved_model(tmp_path):
    (inputs, labels), (later, truth) = independent(), independent(1)
    truth[:40] = 0
    names, model = np.array(["no", "yes"]), tmp_path / "model"
    path = written(tmp_path, inputs, names[labels])
    # Labels are matched by the model's rule, and a row with none is left out.
    spelled = [f"{name}." for name in names[truth]]
    test = written(tmp_path, np.r_[later, later[:1]], [*spelled, ""], "test.csv", extra=range(301))
    result = run_json("train", path, "--target", "y", "--test", test, "-o", model, *QUICK)
    assert result["rows"] == {"training": 300, "holdout": 300}
    rows = run_json("predict", model, test)["predictions"][:300]
    chances = np.array([row["p_yes"] for row in rows])
    ours, said = result["holdout"], chances > 0.5
    assert [
        ours[name] for name in ("accuracy", "log_loss", "roc_auc", "average_precision")
    ] == pytest.approx(
        [
            metrics.accuracy_score(truth, said),
            metrics.log_loss(truth, chances),
            metrics.roc_auc_score(truth, chances),
            metrics.average_precision_score(truth, chances),
        ],
        rel=1e-5,
    )
    precision, recall, _, counts = metrics.precision_recall_fscore_support(truth, said)
    for n, name in enumerate(names):
        own = ours["classes"][name]
        assert [own["precision"], own["recall"], own["rows"]] == pytest.approx(
            [precision[n], recall[n], counts[n]]
        )


@pytest.mark.parametrize("options", [[], ["--test", "later.csv"], ["--holdout", 0.3]], ids=str)
def test_compare_splits_a_log_as_train_does(tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    written(tmp_path, *drifting_noise(1), "later.csv")
    path, quick = written(tmp_path, *drifting_noise()), ["--seeds", 1, "--steps", 1000]
    result = run_json("compare", path, "--target", "y", *quick, *options)
    assert result["split"]["method"] == "stretches"
    final = result["results"][0]["holdout"]
    assert final["accuracy_interval"][0] < final["accuracy"] < 0.7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--target", "x0"], "--target is given 2 times"),
        (["--test", "table.csv"], "both DATA and --test"),
        (["--test", "narrow.csv"], "lacks the column(s) 'x2'"),
        (["--test", "new.csv"], "training has no class '2'"),
        (["--test", "new.csv", "-o", "new.csv"], "would replace"),
        (["--test", "new.csv", "--holdout", 0.1], "pass only one"),
        (["--group", "site", "--split", "random"], "pass only one"),
        (["--split", "groups"], "needs --group"),
        (["--group", "y"], "both --target and --group"),
        (["--group", "site"], "the same value of 'site'"),
        (["--group", "match"], "line 3, column 'match' is empty"),
    ],
)
def test_mistakes_get_a_message(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    inputs, labels = independent()
    written(tmp_path, inputs, labels, site=["a"] * 300, match=["q1", "", "q2"] * 100)
    written(tmp_path, inputs[:, :2], labels, "narrow.csv")
    written(tmp_path, inputs, labels + 1, "new.csv", match=["q1"] * 300)
    assert message in error_of("train", "table.csv", "--target", "y", *options)


def test_a_test_file_of_training_rows_gets_a_note(tmp_path):
    inputs, labels = independent()
    path, test = (
        written(tmp_path, inputs, labels),
        written(tmp_path, inputs[:90], labels[:90], "t.csv"),
    )
    notes = run_json("train", path, "--target", "y", "--test", test, *QUICK)["notes"]
    assert "90 of its 90 rows have the inputs of a training row" in " ".join(notes)


def classified(logits, truth):
    losses = np.logaddexp(0, np.where(truth, -logits, logits))
    return Answers(truth.astype(int), (logits > 0).astype(int), losses, logits)


@pytest.mark.parametrize(("memory", "blocks"), [(0, 30), (0.95, 5)], ids=["independent", "a log"])
def test_intervals_cover_the_truth(memory, blocks):
    random = np.random.default_rng(0)

    def figures(rows):
        series = lfilter([(1 - memory**2) ** 0.5], [1, -memory], random.normal(size=(2, rows + 99)))
        (signal, noise), parts = series[:, 99:], np.arange(rows) * blocks // rows
        classes = score(classified(2 * signal, signal + noise > 0.5), parts, 2, False)
        numbers = score(Answers(signal + noise, signal, *np.empty((2, 0))), parts, 0, False)
        own = classes.by_class[1]
        return [*classes.figures.values(), own.precision, own.recall, *numbers.figures.values()]

    truths, trials = figures(300_000), [figures(1500) for _ in range(100)]
    for n, truth in enumerate(truths):
        low, high = np.array([trial[n].interval for trial in trials]).T
        assert np.mean((low <= truth.value) & (truth.value <= high)) >= 0.88
        # Nor are they needlessly wide.
        assert np.median(high - low) < 8 * np.std([trial[n].value for trial in trials])


def test_a_perfect_score_has_an_interval():
    truth = np.arange(60) % 2
    answers = classified(np.random.default_rng(0).uniform(1, 9, 60) * (2 * truth - 1), truth)
    low, high = score(answers, np.arange(60) // 2, 2, False).figures["accuracy"].interval
    assert high == 1
    assert low == pytest.approx(binomtest(60, 60).proportion_ci(method="wilson").low, abs=0.03)


def test_nothing_rounds_up_to_perfect():
    assert figure("accuracy", 0.99996) == "99.996%"
    assert figure("roc_auc", 0.99996) == "0.99996"
    assert figure("recall", 1) == "100.0%"


def visits(people=80):
    """Several rows for each person, in no order. The label has nothing to do with the inputs."""
    random = np.random.default_rng(0)
    person = random.permutation(np.arange(people).repeat(5))
    inputs = random.normal(size=(people, 4))[person] + 0.05 * random.normal(size=(len(person), 4))
    return person, inputs, random.integers(2, size=people)[person]


@pytest.mark.parametrize(("form", "options"), [("{}", []), ("P{}", []), ("{}", ["--drop", "5"])])
def test_an_identifier_that_gives_the_target_away_is_the_group(tmp_path, form, options):
    person, inputs, labels = visits()
    path = written(tmp_path, inputs, labels, patient_id=[*map(form.format, person)])
    result = run_json("train", path, "--target", "y", *QUICK, *options)
    assert "share their target" in result["split"]["reason"]
    assert result["holdout"]["accuracy"] < 0.7


def test_other_identifiers_are_no_groups(tmp_path):
    person, inputs, labels = visits()
    for store, target in [
        (person, person + inputs[:, 0]),
        (person % 6, person % 2),
        (person // 4, [f"kind {n // 4}" for n in person]),
        (person, np.arange(400) < 3),
        ([n or "" for n in person], labels),
    ]:
        assert (
            dataset_of(written(tmp_path, inputs, target, store_id=store)).split.method == "random"
        )
    path = written(tmp_path, inputs, labels, patient_id=person)
    for options in ["--include", "patient_id"], ["--split", "random"]:
        result = run_json("train", path, "--target", "y", "--epochs", 1, *options)
        assert result["split"]["method"] == "random"


def test_a_clock_tells_a_noisy_log_but_makes_none_of_independent_rows(tmp_path):
    def method(values):
        path = written(tmp_path, values[:, :4], values[:, 4], time=np.arange(300) / 50)
        return dataset_of(path).split.method

    for seed in range(6):
        noise = (random := np.random.default_rng(seed)).normal(size=(300, 5))
        assert method(wandering(random, (300, 5)) + noise) == "stretches"
        assert method(noise) == "random"


@pytest.mark.parametrize("form", ["{}", "module {}"])
def test_devices_that_report_in_no_fixed_turn(tmp_path, form):
    random = np.random.default_rng(0)
    device, levels = random.integers(8, size=1600), 3 * random.normal(size=(8, 5))

    def split(values):
        values = values[np.arange(1600), device] + levels[device]
        path = written(tmp_path, values[:, :4], values[:, 4], device=[*map(form.format, device)])
        return dataset_of(path).split

    log = split(wandering(random, (1600, 8, 5)))
    assert "for one value of 'device'" in log.reason
    assert log.splitter.memory > 0.02
    assert split(random.normal(size=(1600, 8, 5))).method == "random"


def test_one_setting_of_a_grid_is_no_device(tmp_path):
    levels = np.meshgrid(*map(np.arange, (4, 4, 12, 4)), indexing="ij")
    a, b, shape, side = (level.ravel() for level in levels)
    inputs = np.c_[a + 0.5, b + 0.5, np.array([0, 3, 1, 1, 4, 0, 2, 5, 5, 3, 2, 4])[shape], side]
    target = 20 * (shape > 5) + shape + a + 0.1 * side + b
    assert dataset_of(written(tmp_path, inputs, target)).split.method == "random"
