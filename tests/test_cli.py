import subprocess
import sys
from urllib.error import URLError

import pytest

from helpers import TINY


@pytest.fixture
def tiny(npz):
    return "--dataset", npz, "--protocol", TINY


def test_help_imports_nothing_heavy():
    code = "import sys, bench.cli; print(*sorted({'torch', 'pandas', 'numpy'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_the_main_job(cli, tiny, tmp_path):
    result = cli("run", "--methods", "PIL,em", "--defenses", "jpeg[quality=50]", *tiny)
    assert result.status == 0 and "\x1b" not in result.stdout + result.stderr
    assert "jpeg[quality=50]" in result.stdout and "Estimated time" in result.stderr
    assert "| pil † |" in (tmp_path / "bench-out" / "leaderboard.md").read_text()

    rows = cli("run", "--methods", "pil", "--methods", "em", "--json", *tiny).rows
    assert [(row["method"], row["cached"]) for row in rows] == [("clean", True), ("pil", True), ("em", True)]
    assert all(f"{row['accuracy']:.1f}" in result.stdout for row in rows)


def test_a_failed_cell_is_shown_and_sets_the_status(cli, tiny):
    result = cli("run", "--methods", "pil[lr=1e30]", *tiny)
    assert result.status == 1 and "failed" in result.stdout and "diverged" in result.stderr


def test_list(cli):
    assert {"pil", "jpeg", "resnet18", "demo", "quick"} <= {row["name"] for row in cli("list", "--json").rows}
    assert "eps=8/255" in cli("list", "methods").stdout
    assert cli("list", "metods").status == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--methods pill", "Did you mean 'pil'?"),
        ("--methods pil[esp=1/255]", "Did you mean 'eps'?"),
        ("--methods pil[eps=8]", "write 8/255"),
        ("--methods pil[eps=1/0]", "eps=1/0"),
        ("--methods pil[eps=nan]", "finite"),
        ("--methods pil[eps=0.001]", "below 1/255"),
        ("--methods pil+em", "Only defenses stack"),
        ("--methods em[surrogate=resnet81]", "Unknown model"),
        ("--methods em[mode=both]", "'sample' or 'class'"),
        ("--defenses jpg", "Did you mean 'jpeg'?"),
        ("--defenses jpeg[quality=0]", "quality=0"),
        ("--defenses none+basic", "base augmentation"),
        ("--models resnet", "Unknown model"),
        ("--protocol quik", "Did you mean 'quick'?"),
        ("--protocol absent.toml", "Cannot read the protocol"),
        ("--dataset cifar1", "Unknown dataset"),
        ("--dataset absent.npz", "No such dataset"),
        ("--plugins absent.py", "No such plugin file"),
        ("--seeds one", "seed 'one'"),
        ("--epochs 0", "epochs=0"),
        ("--device gpu", "Unknown device"),
        ("--device cuda:99", "no device"),
        ("--out toy.npz/inside", "not a folder"),
    ],
)
def test_bad_input_gets_one_line(cli, tiny, tmp_path, words, message):
    result = cli("run", *tiny, *words.split())
    assert (result.status, result.stdout) == (2, "")
    assert message in result.stderr and len(result.stderr.splitlines()) == 1
    assert not (tmp_path / "bench-out").exists()


def test_no_network(cli, monkeypatch, tmp_path):
    def offline(*args, **kwargs):
        raise URLError("no route")

    monkeypatch.setattr("urllib.request.urlopen", offline)
    result = cli("run", "--dataset", f"cifar10[root={tmp_path / 'data'}]")
    assert result.status == 2 and "Cannot download" in result.stderr and len(result.stderr.splitlines()) == 2


def test_a_misspelt_key_in_a_protocol(cli, npz, tmp_path):
    (tmp_path / "mine.toml").write_text(TINY.read_text().replace("batch = 16\n", "batchsize = 16\n"))
    result = cli("run", "--dataset", npz, "--protocol", "mine.toml")
    assert result.status == 2 and "Did you mean 'recipe.batch'?" in result.stderr
