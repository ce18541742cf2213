"""Tables as LaTeX, each of which needs booktabs and graphicx and nothing else."""

import re
import unicodedata
from collections.abc import Iterable

from bench.reports.table import Table

_WORDS = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    # After a row's end, these would be read as its options.
    **{char: f"{{{char}}}" for char in "[]*"},
    **{char: f"${char}$" for char in "<>|"},
    **{
        char: f"$\\{name}$"
        for char, name in zip(
            "±≈∞×†‡σρλ", ["pm", "approx", "infty", "times", "dagger", "ddagger", "sigma", "rho", "lambda"], strict=True
        )
    },
    "\\": r"$\backslash$",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    '"': r"\texttt{\char34}",
    "–": "--",
    "−": "$-$",
}
# Those that every TeX has: grave, acute, circumflex, tilde, diaeresis, caron and cedilla.
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030c\u0327", "`'^~\"vc", strict=True))


def escape(text: str) -> str:
    return "".join(map(_character, " ".join(text.split())))


def _character(char: str) -> str:
    if char in _WORDS or (char.isascii() and char.isprintable()):
        return _WORDS.get(char, char)
    letter, *accents = list(unicodedata.normalize("NFD", char))
    if letter.isascii() and len(accents) == 1 and accents[0] in _ACCENTS:
        return f"\\{_ACCENTS[accents[0]]}{{{letter}}}"
    return f"(U+{ord(char):04X})"


def render(table: Table) -> str:
    # A hyphen is too short for a minus sign.
    rows = [[escape(re.sub(r"^-(?=\d)", "−", text)) for text in row] for row in table.rows]
    for (row, column), place in table.marks.items():
        rows[row][column] = f"\\{'textbf' if place == 1 else 'textit'}{{{rows[row][column]}}}"
    lines = [
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{escape(table.title)}}}",
        r"\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{'l' * table.names}{'r' * (len(table.header) - table.names)}}}",
        r"\toprule",
        " & ".join(map(escape, table.header)) + r" \\",
        r"\midrule",
        *(" & ".join(row) + r" \\" for row in rows),
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\par\smallskip{{\footnotesize\raggedright {escape(' '.join(table.notes))}\par}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def page(title: str, tables: Iterable[Table]) -> str:
    """A whole document. Each `table` in it can be copied into another."""
    head = [
        r"\documentclass{article}",
        r"\usepackage{booktabs,graphicx}",
        r"\usepackage[margin=2cm]{geometry}",
        r"\begin{document}",
        rf"\section*{{{title}}}",
    ]
    # TeX holds few floats at once.
    body = [render(table) + "\\clearpage\n" * (number % 6 == 0) for number, table in enumerate(tables, 1)]
    return "\n".join(["% Generated from the records; do not edit.", *head, *body, "\\end{document}\n"])
