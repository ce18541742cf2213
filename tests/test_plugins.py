import importlib
import sys

import pytest

import bench
from bench import InputError
from bench.registry import Registry

from helpers import REGISTRY

MINE = """
from bench.images import Eps, ImageMethod
from strength import SHARE

class Mine(ImageMethod):
    name = "Mine"
    eps: Eps = 8 / 255
    table: str = ""

    def craft(self, crafting):
        print("chatter")
        return lambda batch: batch.images + SHARE * self.eps * (2 * batch.rand(1, 1, 1).round() - 1)
"""


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "strength", raising=False)
    (tmp_path / "strength.py").write_text("SHARE = 1.0\n")
    (tmp_path / "mine.py").write_text(MINE)
    return tmp_path / "mine.py"


@pytest.mark.parametrize("category", ["method", "defense", "model", "dataset"])
def test_every_built_in_plugin_is_listed_with_a_summary(category):
    listed = bench.list_plugins(category)
    assert list(listed.name) == [plugin.name for plugin in REGISTRY.of(category)] != []
    assert all(listed.summary)


def test_an_outside_plugin_is_keyed_by_its_code_and_its_imports(run, mine, out):
    def attempt():
        return run(methods="mine", plugins=mine, controls=False).iloc[0]

    assert not attempt().cached
    mine.write_text(f"# A comment, and blank lines.\n\n{MINE}\n")
    assert attempt().cached
    # The same length, and within the same second: Python's own bytecode cache would miss this edit.
    mine.with_name("strength.py").write_text("SHARE = 0.5\n")
    weaker = attempt()
    assert (weaker.cached, weaker.linf) == (False, 4)
    assert f"{weaker.psnr:.1f}" in (out / "leaderboard.md").read_text()

    mine.with_name("strength.py").write_text("SHARE = 1.0\n")
    assert attempt().cached
    assert f"{weaker.psnr:.1f}" not in (out / "leaderboard.md").read_text()
    mine.write_text(MINE.replace("batch.images +", "batch.images -"))
    assert not attempt().cached


def test_a_file_that_a_parameter_names_is_part_of_the_key(mine, tmp_path):
    (cls,) = Registry([mine]).find("method", "mine", "images")
    identities = set()
    for content in ("one", "two"):
        (tmp_path / "table.txt").write_text(content)
        identities.add(cls(table=str(tmp_path / "table.txt")).identity)
    assert len(identities) == 2


def test_a_plugin_cannot_disturb_json_output(cli, mine, npz):
    result = cli(*f"run --methods mine --plugins {mine} --dataset {npz} --protocol demo --json".split())
    assert [row["method"] for row in result.rows] == ["clean", "mine"]
    assert "chatter" in result.stderr


def test_classes_and_instances_can_be_passed_from_python(run, mine):
    (cls,) = Registry([mine]).find("method", "mine", "images")
    table = run(methods=[cls, cls(eps=4 / 255)], controls=False)
    assert dict(zip(table.method, table.linf, strict=True)) == {"mine": 8, "mine[eps=4/255]": 4}


def test_entry_points(mine, tmp_path, monkeypatch):
    info = tmp_path / "outside-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: outside\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[unlearnable_bench.plugins]\nmine = mine:Mine\n")
    monkeypatch.syspath_prepend(tmp_path)
    importlib.invalidate_caches()
    assert "mine" in set(bench.list_plugins("methods").name)
    del sys.modules["mine"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (MINE.replace('"Mine"', '"PIL"'), "'pil' of Mine is taken"),
        (MINE.replace("def craft", "def other"), "must define craft"),
        (MINE.replace('name = "Mine"', ""), "defines no plugin"),
        (MINE.replace("eps: Eps = 8 / 255", ""), "declares no budget"),
        (MINE.replace("8 / 255", "8"), "write 8/255"),
        ("import nowhere\n", "mine.py, line 1: ModuleNotFoundError"),
        ("def (:\n", "SyntaxError"),
    ],
)
def test_a_faulty_plugin_is_named(run, mine, source, message):
    mine.write_text(source)
    with pytest.raises(InputError, match=message):
        run(methods="mine", plugins=mine)
