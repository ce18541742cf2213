import csv
import io
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import bench
from bench.keys import digest
from bench.records import ADVERSARIAL, AUGMENTATION, FILTERING, PARTIAL, current, read_records
from bench.reports import html, latex, markdown
from bench.reports.board import Board, accuracy_table, boards, page_boards
from bench.reports.pages import board_tables, flat_rows
from bench.reports.pivot import pivot, select
from bench.reports.published import comparison_tables
from bench.reports.ranking import ranking_tables, within_noise
from bench.reports.spreadsheet import to_csv
from bench.store import Workspace

FAMILIES = {"jpeg": FILTERING, "grayscale": FILTERING, "adversarial": ADVERSARIAL, "partial": PARTIAL}
HOSTILE = ["a|b", "50%_x", "<b>", "=1+1", "[x]*\\input{y}$^~#&", "crème 猫"]


def record(method, defense, accuracy, seed=0, *, data="a", levels=8, **more):
    name = defense.partition("[")[0]
    budget = {"norm": "linf", "radius": levels / 255}
    poison = {"key": method, "budget": budget, "linf": levels, "psnr": 30.2, "ssim": 0.95, "notes": []}
    return {
        **{"dataset": "cifar10", "protocol": "quick", "model": "net", "method": method, "defense": defense},
        **{"seed": seed, "poison_seed": seed, "accuracy": accuracy, "chance": 10, "base": "basic"},
        **{"control": method == "clean", "purified": False, "cut_down": {}, "remarks": []},
        "family": FAMILIES.get(name, AUGMENTATION),
        "poison": None if method == "clean" else poison | {"seconds": 2, "surrogate_seconds": 1, "hardware": "cpu"},
        "parameters": {"method": {}, "model": {}, "defense": [{name: {"control": "control" in defense}}]},
        "revisions": {"dataset": data * 24, "protocol": "p"},
        "key": digest(method, defense, seed),
    } | more


def records(columns, **rows):
    return [record(m, d, a) for m, row in rows.items() for d, a in zip(columns, row, strict=False)]


GRID = records(
    ["basic", "cutout", "grayscale", "jpeg", "partial", "partial[control=true]"],
    clean=[90, 91, 88, 84, 90, 80],
    em=[20, 25, 87, 80, 85, 80],
    pil=[13, 30, 17, 70, 81, 80],
    tap=[2, 5, 12],
)


def test_a_board_shows_spread_gaps_failures_and_cuts():
    cut = {"cut_down": {"steps": 20}, "parameters": {"method": {"steps": 5}}}
    given = [record("clean", "none", 90), record("clean", "none", 92, 1), record("clean", "jpeg", 80)]
    table = accuracy_table(Board([*given, *(record("em", "none", None, seed, **cut) for seed in (0, 1))]))
    assert table.rows == [["clean", "91.0 ± 1.4", "80.0 (n=1)", "–"], ["em †", "failed", "–", "30.2"]]
    assert "steps=5 (20)" in table.notes[-1]


def test_two_datasets_of_one_name_never_share_a_table():
    given = [record("clean", "none", 90), record("clean", "none", 50, data="b")]
    assert len({board.title for board in boards(given)}) == len(pivot(given, "method", "defense")) == 2


@pytest.mark.parametrize(("criterion", "best"), [("chance", ["pil", "tap"]), ("lowest", ["tap", "pil"])])
def test_the_best_two_are_marked_among_those_that_compete(criterion, best):
    table = accuracy_table(Board([record("cuda", "basic", 10, levels=255), *GRID], criterion), full=True)
    marked = {place: table.rows[row][0] for (row, column), place in table.marks.items() if column == 1}
    assert [marked[1], marked[2]] == best and table.rows[-1][0] == "cuda ‡" and table.rows[-1][-4] == "none"
    assert table.rows[1][-4:] == ["L∞ 8/255", "30.2", "0.950", "3.0"]


def test_uneven_classes_are_ranked_on_balanced_accuracy():
    given = [record("em", "basic", 11, balanced_accuracy=40), record("pil", "basic", 60, balanced_accuracy=10)]
    assert [row[0] for row in ranking_tables(Board(given))[0].rows] == ["pil", "em"]


def test_methods_are_ranked_in_each_family_among_those_with_its_columns():
    methods, defenses, partial = ranking_tables(Board(GRID))
    assert methods.header == ["method", AUGMENTATION, FILTERING, "any defense"]
    assert methods.rows == [
        ["tap", "2.0 (#1)", "–", "–"],
        ["em", "25.0 (#2)", "87.0 (#2)", "87.0 (#2)"],
        ["pil", "30.0 (#3)", "70.0 (#1)", "70.0 (#1)"],
    ]
    assert "adversarial training" in methods.notes[-1]
    assert defenses.rows[0] == ["grayscale", "tap", "12.0", "88.0", "+2.0"]
    assert partial.rows == [["em", "+5.0"], ["pil", "+1.0"]]


def test_seed_noise():
    from scipy.stats import ttest_ind

    for shift in (0.5, 2, 3, 4, 9):
        first, second = [10, 12, 11], [10 + shift, 13 + shift, 11 + shift]
        assert within_noise(first, second) == (ttest_ind(first, second, equal_var=False).pvalue > 0.05)


def test_any_other_table():
    given = [
        record(f"em[surrogate={source}]", "basic", 10 * row + column, model=target)
        for row, source in enumerate("ab")
        for column, target in enumerate("xy")
    ]
    for one in given:
        one["parameters"]["method"]["surrogate"] = one["method"][-2]
    (table,) = pivot(select([*given, *GRID], ["method=em", "model=x,y"]), "surrogate", "model")
    assert table.rows == [["a", "0.0", "1.0"], ["b", "10.0", "11.0"]] and "em" in table.title
    with pytest.raises(bench.InputError, match="Did you mean 'pil'"):
        select(GRID, ["method=pill"])


def test_a_method_is_checked_only_under_the_published_recipe():
    status, beside, *_ = comparison_tables([Board(GRID)])
    assert ["pil", "basic", "Table 2", "13.0", "12.87", "+0.1"] in beside.rows and "Spearman" in beside.notes[-1]
    assert not any("checked" in row[1] for row in status.rows)
    same = Board([one | {"protocol": "paper", "model": "resnet18"} for one in GRID])
    assert [row[0] for row in comparison_tables([same])[0].rows if "checked" in row[1]] == ["clean", "em", "pil", "tap"]


def hostile_tables():
    return board_tables([Board([record(name, "basic", 20 + n) for n, name in enumerate(HOSTILE)] + GRID)])


def test_users_text_stays_text():
    assert r"| a\|b |" in (page := markdown.page("Board", hostile_tables())) and r"| \<b\> |" in page
    assert "<b>" not in html.page("Board", hostile_tables())
    (row,) = csv.DictReader(io.StringIO(to_csv(flat_rows([record("=1+1", "basic", 20)]))))
    assert row["method"] == "'=1+1"


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX")
def test_the_latex_compiles_as_it_is(tmp_path):
    (tmp_path / "page.tex").write_text(latex.page("Board", hostile_tables()))
    subprocess.run(["pdflatex", "-halt-on-error", "-interaction=batchmode", "page.tex"], cwd=tmp_path, check=True)
    text = subprocess.check_output(["pdftotext", tmp_path / "page.pdf", "-"], text=True)
    assert all(word in text for word in ("a|b", "50%", "=1+1", "input{y}"))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_sorts_filters_and_shades_in_a_browser(tmp_path):
    from playwright.sync_api import sync_playwright

    (tmp_path / "page.html").write_text(html.page("Board", hostile_tables()), encoding="utf-8")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto((tmp_path / "page.html").as_uri())
        table = page.locator("table").first
        shown = table.locator("tbody tr:visible td:first-child").all_inner_texts
        assert set(HOSTILE) < set(shown())
        table.get_by_text("jpeg").click()
        assert shown()[:3] == ["pil", "em", "clean"]
        table.get_by_text("jpeg").click()
        assert shown()[:3] == ["clean", "em", "pil"]
        page.fill("#rows", "em, tap")
        page.fill("#columns", "gray")
        assert shown() == ["em", "tap"] and table.locator("th:visible").all_inner_texts() == ["method", "grayscale"]
        colours = "cells => new Set(cells.map(cell => getComputedStyle(cell).backgroundColor)).size"
        assert table.locator("td:visible").evaluate_all(colours) == 3
        page.uncheck("#heat")
        page.select_option("#table", "0")
        assert table.locator("td:visible").evaluate_all(colours) == 1 == page.locator("section:visible").count()


def test_pages_are_the_same_on_a_rerun_and_check_finds_stale_ones(run, out, cli):
    run(methods="sp,random[eps=[4/255,8/255]]", defenses="jpeg[quality=[90,10]]", epochs=1)
    assert cli("leaderboard", "--out", out, "--check", "--format", "md").status == 0
    assert cli("leaderboard", "--out", out, "--check").status == 1 and cli("leaderboard", "--out", out).status == 0
    pages = {file: file.read_bytes() for file in (*out.glob("leaderboard.*"), *out.glob("figures/*"))}
    assert len(pages) == 4 + 2 * 5 + 1 and cli("leaderboard", "--out", out, "--check").status == 0
    for file in out.glob("leaderboard.*"):
        file.unlink()
    assert len(bench.leaderboard(out)) == 12 and pages == {file: file.read_bytes() for file in pages}
    next(out.glob("records/sp_none*")).unlink()
    assert "heat-map.png: stale" in cli("leaderboard", "--out", out, "--check").stdout


def test_records_are_validated_before_they_join_a_board(run, out, cli, tmp_path):
    run(methods="sp", defenses="early-stop,partial")
    file = next(out.glob("records/sp_none*"))
    good = json.loads(file.read_text())
    faults = [{"accuracy": 0.5}, {"key": "../../x"}, {"seed": "0"}, {"poison": good["poison"] | {"linf": None}}]
    for fault in faults:
        file.write_text(json.dumps(good | fault))
        result = cli("leaderboard", "--out", "board", "--add", out)
        assert result.status == 2 and file.name in result.stderr and not (tmp_path / "board").exists()
    file.write_text(json.dumps(good))
    add = ("leaderboard", "--out", "board", "--add", out, "--format", "md")
    assert "Added 8" in cli(*add).stderr and "Added 0" in cli(*add).stderr
    revised = {"key": "0" * 24, "revisions": good["revisions"] | {"method": "0" * 24}, "recorded": "9"}
    file.write_text(json.dumps(good | revised))
    assert "another revision" in cli(*add).stderr and "Added 1" in cli(*add, "--force").stderr


def test_pages_lead_with_the_fullest_board():
    small = [record("clean", "basic", 50, model="linear"), record("pil", "basic", 20, model="linear")]
    given = [record("clean", "basic", 70, data="0"), *small, *GRID]
    assert [len(board.cells) for board in page_boards(given)] == [len(GRID), 2, 1]
    assert len(board_tables(boards(small))) == 1, "one method is not ranked"


def test_the_readme_quotes_the_published_records():
    root = Path(__file__).parents[1]
    readme, published = (root / "README.md").read_text(encoding="utf-8"), read_records(Workspace(root / "leaderboards"))
    where = re.findall(r"--where (\S+)", readme)
    (table,) = pivot(select(current(published), where), "method", "defense")
    assert markdown.render(table).split("\n\n")[1] in readme


def test_a_table_to_paste_starts_undefended_and_leaves_other_boards_out():
    given = [*records(["jpeg", "cutout", "none", "basic"], clean=[1, 2, 3, 4], pil=[5, 6, 7, 8])]
    given += [record("clean", "basic", 9, data="b"), record("em", "basic", 9, remarks=["Rough."])]
    (table,) = pivot(given, "method", "defense")
    assert table.header[1:] == ["none", "basic", "cutout", "jpeg"] and table.notes[-1] == "Rough."
