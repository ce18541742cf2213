"""Graph files in and out, and graphs through the shared commands."""

import io
import pickle
import subprocess
import sys
import zipfile
from collections import defaultdict

import numpy as np
import pytest
from scipy.sparse import csr_matrix

import bench
from bench import InputError
from bench.loading import load_dataset

from helpers import REGISTRY, TINY

pytest.importorskip("torch_geometric")
SMALL = {"epochs": 2, "quiet": True}


def load(dataset):
    return load_dataset(REGISTRY, dataset)


def tu_files(categorical=False):
    graphs = load(f"graph-demo[graphs=20,categorical={categorical}]").graphs
    parts = {
        "A": np.hstack([graphs.edges, graphs.edges[::-1]]).T + 1,
        "graph_indicator": graphs.member[:, None] + 1,
        "graph_labels": 2 * graphs.labels["graph"][:, None] - 1,
        "node_labels": 3 * graphs.x.argmax(1)[:, None] if categorical else graphs.labels["node"][:, None] + 1,
        "edge_labels": np.zeros((2 * graphs.edges.shape[1], 1), int),
    } | ({} if categorical else {"node_attributes": graphs.x.astype(float)})
    return graphs, {
        name: "".join(", ".join(map(str, row)) + "\n" for row in rows.tolist()) for name, rows in parts.items()
    }


def write(folder, files, edit=str):
    folder.mkdir()
    for name, text in files.items():
        (folder / f"MINE_{name}.txt").write_bytes(edit(text).encode())
    return folder


@pytest.mark.parametrize(
    "edit", [str, lambda t: "\ufeff" + t.replace("\n", "\r\n") + "\r\n \r\n", lambda t: t.replace(", ", "\t")]
)
def test_a_tu_folder_keeps_node_labels_out_of_the_features(tmp_path, edit):
    _, files = tu_files()
    assert load(write(tmp_path / "mine", files, edit)).fingerprint == load("graph-demo[graphs=20]").fingerprint


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("A", lambda text: text + "0, 1\n", "numbered from 1"),
        ("A", lambda text: text + "1, 300\n", "nodes of one graph"),
        ("graph_labels", lambda text: text + "1\n", "21 lines"),
        ("graph_labels", lambda text: text.replace("1", "0.5"), "whole number"),
        ("node_attributes", lambda text: text.replace(", ", ";").replace(".", ","), "Cannot read"),
        ("node_attributes", lambda text: "nan" + text[text.index(",") :], "missing or infinite"),
    ],
)
def test_a_faulty_tu_file_is_named(tmp_path, name, edit, message):
    _, files = tu_files()
    with pytest.raises(InputError, match=f"MINE_{name}.*{message}|{message}.*MINE_{name}"):
        load(write(tmp_path / "mine", files | {name: edit(files[name])}))


def test_a_named_set_is_downloaded_once(monkeypatch):
    archive, asked = io.BytesIO(), []
    with zipfile.ZipFile(archive, "w") as zipped:
        for name, text in tu_files(True)[1].items():
            zipped.writestr(f"MUTAG/MUTAG_{name}.txt", text)
    monkeypatch.setattr(
        "urllib.request.urlopen", lambda url, timeout: asked.append(url) or io.BytesIO(archive.getvalue())
    )
    assert load("MUTAG").fingerprint == load("mutag").fingerprint and load("mutag").train.categorical
    assert len(asked) == 1 and asked[0].endswith("/MUTAG.zip")


def test_planetoid_files_are_read_without_being_run(tmp_path):
    graphs, tested, neighbours = load("graph-demo[graphs=1]").graphs, np.arange(299, 249, -1), defaultdict(list)
    for u, v in graphs.edges.T.tolist():
        neighbours[v] += [u, u, v]
    y = np.eye(3, dtype=np.int32)[graphs.labels["node"]]
    parts = {"allx": csr_matrix(graphs.x[:250]), "tx": csr_matrix(graphs.x[tested]), "ally": y[:250], "ty": y[tested]}
    for name, content in (parts | {"graph": neighbours}).items():
        (tmp_path / f"ind.pubmed.{name}").write_bytes(pickle.dumps(content, 2))
    np.savetxt(tmp_path / "ind.pubmed.test.index", tested, "%d")
    assert (
        load(f"pubmed[root={tmp_path}]").fingerprint
        == load(tmp_path).fingerprint
        == load("graph-demo[graphs=1]").fingerprint
    )
    (tmp_path / "ind.pubmed.graph").write_bytes(pickle.dumps(print))
    with pytest.raises(InputError, match=r"would run builtins\.print"):
        load(tmp_path)


@pytest.mark.parametrize("categorical", [False, True])
def test_protect_changes_one_file_and_the_copy_can_be_measured(tmp_path, out, categorical):
    source, safe = write(tmp_path / "mine", tu_files(categorical)[1]), tmp_path / "safe"
    bench.protect(source, safe, method="mugen[rounds=3]", quiet=True)
    differing = [file.name for file in source.iterdir() if file.read_bytes() != (safe / file.name).read_bytes()]
    assert differing == ["MINE_node_labels.txt" if categorical else "MINE_node_attributes.txt"]
    assert bench.verify(source, safe, out=out)["problem"] is None
    assert bench.run(dataset=source, methods=f"file[path={safe}]", out=out, **SMALL).accuracy.notna().all()
    (safe / "MINE_graph_labels.txt").write_text("1\n" * 10 + "-1\n" * 10)
    assert not bench.verify(source, safe, out=out)["aligned"]


def test_an_export_gives_the_same_result(tmp_path, out):
    options = {"dataset": "graph-demo[graphs=1]", "out": out, "quiet": True}
    bench.export(tmp_path / "poison", method="em[rounds=2]", seed=1, **options)
    table = bench.run(methods=f"em[rounds=2],file[path={tmp_path / 'poison'}]", seeds=1, epochs=3, **options)
    assert table.link_auc[2] == table.link_auc[3] != table.link_auc[0]


def test_the_command_shows_each_task_and_its_gaps(cli, tmp_path):
    words = ["--dataset", "graph-demo[graphs=30]", "--epochs", 2, "--seeds", "0,1", "--defenses", "edge-drop,jpeg"]
    result = cli("run", *words, "--methods", "mugen[rounds=2],pil", "--models", "gcn,gin")
    assert result.status == 0 and "Skipped pil takes images" in result.stderr and "Skipped jpeg" in result.stderr
    assert all(word in result.stdout for word in ("graph f1", "node accuracy", "Gaps", "edge-drop", "±"))
    assert "at best validation" in (tmp_path / "bench-out" / "leaderboard.md").read_text()
    table = cli(
        "leaderboard", "--rows", "surrogate", "--columns", "model", "--metric", "graph_f1", "--where", "method=mugen"
    )
    assert table.status == 0 and "gin" in table.stdout
    assert cli("leaderboard", "--out", "board", "--add", "bench-out").status == 0
    for wrong, message in (
        (["analyze", "linearity"], "takes images"),
        (["run", "--protocol", "quick"], "not for this"),
    ):
        refused = cli(*wrong, "--dataset", "graph-demo")
        assert refused.status == 2 and message in refused.stderr


def test_without_the_extra_the_error_gives_the_command(monkeypatch):
    monkeypatch.setattr("bench.graphs.data.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install '\.\[graphs\]'"):
        load("cora")


def test_image_users_never_import_torch_geometric(npz, out):
    call = f"bench.run(dataset={str(npz)!r}, protocol={str(TINY)!r}, out={str(out)!r}, dry_run=True)"
    code = f"import sys, bench; bench.list_plugins(); {call}; sys.exit('torch_geometric' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
