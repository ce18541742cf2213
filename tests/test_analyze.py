import csv
import json
from functools import partial

import numpy as np
import pytest
from PIL import Image

import bench

from helpers import TINY, arrays, names, toy


@pytest.fixture
def analyze(npz, out):
    return partial(bench.analyze, dataset=npz, protocol=TINY, out=out, device="cpu", quiet=True)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One workspace for all the analyses, as a user would have."""
    folder = tmp_path_factory.mktemp("analyses")
    np.savez(folder / "toy.npz", **arrays(toy(320, (1, 8, 8))))
    return {"dataset": folder / "toy.npz", "protocol": TINY, "out": folder / "out", "device": "cpu", "quiet": True}


@pytest.mark.parametrize("name", names("analysis"))
def test_each_writes_a_record_tables_and_a_figure(shared, name):
    table = bench.analyze(name, methods="sp", epochs=1, **shared)
    (folder,) = shared["out"].glob(f"analyses/{name}_*")
    assert "sp" in set(table.method) and "| sp |" in (folder / "tables.md").read_text()
    assert json.loads((folder / "record.json").read_text())["rows"]
    assert sum(len(list(csv.DictReader(file.read_text().splitlines()))) for file in folder.glob("*.csv")) == len(table)
    assert (folder / "figure.pdf").read_bytes().startswith(b"%PDF")
    assert np.asarray(Image.open(folder / "figure.png")).std() > 10
    assert bench.analyze(name, methods="sp", epochs=1, dry_run=True, **shared).empty


def test_victims_are_shared_with_runs_and_seeds_give_a_spread(run, analyze, out):
    ran = run(methods="random,sp", seeds="0,1").groupby("method").accuracy
    table = analyze("shortcut", methods="sp", seeds="0,1").set_index("method").sort_index()
    assert len(list(out.glob("victims/*"))) == 6
    np.testing.assert_allclose(table.clean_test, ran.mean(), atol=1e-3)
    np.testing.assert_allclose(table.clean_test_std, ran.std(), atol=1e-3)


def test_the_extra_drop_is_the_drop_minus_the_controls(analyze):
    table = analyze("linearity[ratios=0.5]", methods="sp", controls=False)
    fgsm = table[table.table == "fgsm"]
    assert list(fgsm.level) == [0, 1, 2, 4, 8]
    np.testing.assert_allclose(fgsm.extra_drop, (fgsm.accuracy - fgsm.control).iloc[0] - (fgsm.accuracy - fgsm.control))


def test_runtime_counts_a_shared_surrogate_for_each_method(analyze):
    table = analyze("runtime", methods="hypo,hypo[steps=7],sp", controls=False).set_index("method")
    surrogate = 3 * 48
    assert list(1e6 * table.backward_millions) == pytest.approx([surrogate + 6 * 48, surrogate + 7 * 48, 0])


def test_an_interrupted_analysis_resumes_to_the_same_figures(analyze, interrupt, tmp_path):
    whole = analyze("gradient-cosine", methods="sp", controls=False, out=tmp_path / "whole")
    interrupt(4)
    with pytest.raises(KeyboardInterrupt):
        analyze("gradient-cosine", methods="sp", controls=False)
    assert analyze("gradient-cosine", methods="sp", controls=False).equals(whole)


@pytest.mark.parametrize(
    ("analysis", "options", "message"),
    [
        ("linearity[ratios=1]", {}, "clean images are left"),
        ("linearity[ratios=0.999]", {}, "no clean images"),
        ("linearty", {}, "Did you mean 'linearity'"),
        ("confusion[alone=cow]", {}, "Unknown class"),
        ("partial", {"defenses": "partial"}, "applies partial itself"),
        ("quality", {"methods": "clean", "controls": False}, "nothing to analyse"),
    ],
)
def test_what_cannot_apply_is_refused_before_training(analyze, out, analysis, options, message):
    with pytest.raises(bench.InputError, match=message):
        analyze(analysis, **options)
    assert not out.exists()


def test_the_command_lists_and_prints(cli, npz):
    assert all(name in cli("analyze").stdout for name in names("analysis"))
    rows = cli("analyze", "quality", "--methods", "sp", "--dataset", npz, "--protocol", TINY, "--json").rows
    assert [row["method"] for row in rows] == ["random", "sp"] and rows[0]["linf"] == 8
