"""Suites, and the options that shape a grid."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bench
from bench import InputError
from bench.options import Options, read_duration
from bench.plan import Planner
from bench.suites import BUILT_IN, load_suite


def count(out, shelf):
    return len(list(out.glob(f"{shelf}/*")))


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_suite_names_what_exists(name):
    assert Planner(Options(suite=name)).grids


def test_the_papers_tables_have_their_sizes_without_their_datasets():
    def cells(name):
        planner = Planner(Options(suite=name, dry_run=True))
        return sum(len(planner.part(number).cells) for number in range(len(planner.grids)))

    assert [cells(f"pil-table{number}") for number in (1, 2, 3, 4)] == [40, 90, 90, 10]
    every = [grid for name in BUILT_IN if name.startswith("pil-") for grid in load_suite(name)]
    assert all(grid in load_suite("pil-all") for grid in every)


def test_a_suite_runs_its_grids_and_analyses_and_takes_overrides(run, tmp_path, out):
    (suite := tmp_path / "mine.toml").write_text(
        'methods = "sp"\nseeds = [0, 1]\ndataset = "cifar10"\n[[grid]]\ndefenses = ["jpeg", "none"]\n'
        '[[grid]]\nmethods = "ops"\ndefenses = "none"\nseeds = 0\n[[grid]]\nanalyses = "quality"\n'
    )
    table = run(suite=suite)
    assert len(table) == 9 and set(table.protocol) == {"tiny.toml"} and count(out, "analyses") == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('method = "sp"', "Did you mean 'methods'"),
        ('[[grid]]\ndefences = "jpeg"', "Did you mean 'defenses'"),
        ('[[grid]]\nmethods = "sp"\n[[grid]]\nmethods = "pill"', "Did you mean 'pil'"),
        ("methods = sp", "line 1"),
        ('include = ["mine.toml"]', "includes itself"),
        ("", "empty grid"),
    ],
)
def test_a_faulty_suite_is_refused(cli, tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    result = cli("run", "--suite", "mine.toml")
    assert result.status == 2 and message in result.stderr


def test_poison_seeds_fix_the_poison(run, out):
    table = run(methods="sp", seeds="0,1", poison_seeds=7, controls=False)
    assert list(table.poison_seed) == [7, 7] and (count(out, "poisons"), count(out, "victims")) == (1, 2)


def test_a_craft_protocol_crafts_at_its_strength_on_another_board(run, out):
    run()
    table = run(craft_protocol="paper")
    assert set(table.protocol) == {"tiny.toml[craft=paper]"} and not table.cut_down.any()
    assert list(table.cached) == [True, False] and (out / "leaderboard.md").read_text().count("## toy") == 2


def test_validation_never_touches_the_test_set(run, npz, out):

    first = run(validation=0.25)
    np.savez(npz, **dict(np.load(npz)) | {"test_labels": np.load(npz)["test_labels"][::-1]})
    assert run(validation=0.25).cached.all() and set(first.dataset) == {"toy.npz[validation=0.25]"}
    with pytest.raises(InputError, match="share"):
        run(validation=10)


@given(st.integers(0, 30), st.integers(0, 23), st.integers(0, 59), st.integers(1, 59))
def test_durations(days, hours, minutes, seconds):
    total = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    forms = f"{days}d {hours}h{minutes}min {seconds}S", f"{days}-{hours}:{minutes:02}:{seconds:02}", total
    assert set(map(read_duration, forms)) == {total}


@pytest.mark.parametrize("words", ["--max-time 90", "--max-time 1:30", "--workers 0", "--time 2h", "--executor pbs"])
def test_bad_ways_to_run_are_refused(cli, words):
    assert cli("run", *words.split()).status == 2


def test_status_and_clean(run, out, cli):
    run(methods="sp,pil[lr=1e30]")
    (state,) = cli("status", "--out", out, "--json").rows
    assert (state["records"], state["running"]) == (2, []) and "diverged" in state["failed"][0]
    assert "diverged" in cli("status", "--out", out).stdout and cli("status").status == 2
    records = {file: file.read_bytes() for file in out.glob("records/*")}
    assert bench.clean(out, dry_run=True) == bench.clean(out, unfinished=False) > 500_000
    assert not [*out.rglob("images.npy"), *out.rglob("weights.safetensors")]
    assert records == {file: file.read_bytes() for file in out.glob("records/*")} and run(methods="sp").cached.all()
    bench.clean(out, unfinished=True)
    assert (
        not bench.status(out)["failed"] and "failed" not in cli("leaderboard", "--out", out, "--where", "seed=0").stdout
    )
