from bench.reports.board import boards
from bench.reports.markdown import render


def record(method, defense, seed, accuracy, *, dataset="a" * 24, **more):
    return {
        "dataset": "set",
        "protocol": "quick",
        "method": method,
        "defense": defense,
        "model": "net",
        "seed": seed,
        "accuracy": accuracy,
        "cut_down": {},
        "parameters": {"method": {}},
        "remarks": [],
        "revisions": {"dataset": dataset, "protocol": "p"},
    } | more


def test_a_board_shows_spread_gaps_failures_and_cuts():
    cut = {"cut_down": {"steps": 20}, "parameters": {"method": {"steps": 5}}}
    (table,) = boards(
        [
            record("clean", "none", 0, 90),
            record("clean", "none", 1, 92),
            record("clean", "jpeg", 0, 80),
            record("em", "none", 0, None, **cut),
        ]
    )
    assert table.rows == [["clean", "91.0 ± 1.4", "80.0 (n=1)", "–"], ["em †", "failed", "–", "–"]]
    assert "steps=5 (20)" in table.notes[-1]


def test_two_datasets_of_one_name_never_share_a_table():
    tables = boards([record("clean", "none", 0, 90), record("clean", "none", 0, 50, dataset="b" * 24)])
    assert len({table.title for table in tables}) == 2


def test_users_text_stays_text_in_markdown():
    (table,) = boards([record("a|b\n<b>*[x](y)", "none", 0, 90)])
    assert r"| a\|b \<b\>\*\[x\](y) | 90.0 | – |" in render(table)
