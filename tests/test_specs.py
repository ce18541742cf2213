import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench import InputError
from bench.options import read_seeds
from bench.specs import Spec, format_value, parse

from helpers import plugin_class


def labels(text):
    return ["+".join(map(str, stack)) for stack in parse(text)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("pil,em", ["pil", "em"]),
        (" PIL , Em, ", ["pil", "em"]),
        ("jpeg[ Quality = [90, 50] ]", ["jpeg[quality=90]", "jpeg[quality=50]"]),
        ("a[x=[1,2],y=[3,4]]", ["a[x=1,y=3]", "a[x=1,y=4]", "a[x=2,y=3]", "a[x=2,y=4]"]),
        ("gray+jpeg[q=[1,2]]", ["gray+jpeg[q=1]", "gray+jpeg[q=2]"]),
        ("a[step-size=1e+3]", ['a[step_size="1e+3"]']),
        ("a[classes=[(0,1),(2)]]", ["a[classes=(0,1)]", "a[classes=(2)]"]),
        ("a[path='x, y]',b=o'neil]", ['a[path="x, y]",b="o\'neil"]']),
        ("em[surrogate=linear[layers=2]]", ['em[surrogate="linear[layers=2]"]']),
    ],
)
def test_parse(text, expected):
    assert labels(text) == expected


@pytest.mark.parametrize(
    "text", ["a[", "a]", "a[x]", "a[x=]", "a[=1]", "a[x=1]b", "a+", "a b", "a[x=1,x=2]", "a[x=[]]", "[x=1]"]
)
def test_malformed_text_is_refused(text):
    with pytest.raises(InputError):
        parse(text)


@given(st.text("ab[]()=,+'\" 1/", max_size=20))
def test_any_text_is_parsed_or_refused_in_a_line(text):
    try:
        assert all(spec.name for stack in parse(text) for spec in stack)
    except InputError as error:
        assert "\n" not in str(error)


@given(st.dictionaries(st.from_regex(r"[a-z]{1,5}", fullmatch=True), st.text("aB[](),=+' /.", max_size=8)))
def test_a_label_reads_back_as_its_parameters(params):
    assert parse(str(Spec("name", params))) == [(Spec("name", params),)]


@given(st.integers(1, 254))
def test_a_budget_reads_back_exactly(level):
    assert plugin_class("method", "pil")(eps=format_value(level / 255)).eps == level / 255


def test_an_enormous_sweep_is_refused_before_it_is_expanded():
    with pytest.raises(InputError, match="limit is 100,000"):
        parse(f"a[{','.join(f'k{n}=[0,1,2,3,4,5,6,7,8,9]' for n in range(12))}]")


@pytest.mark.parametrize("text", ["8/255", "8 / 255", "0.0314", "0.031", 8 / 255])
def test_spellings_of_a_budget_share_a_key(text):
    pil = plugin_class("method", "pil")
    assert pil(eps=text).identity == pil().identity != pil(eps="4/255").identity


def test_seeds():
    assert read_seeds("0, 2-4,2") == read_seeds([0, 2, 3, 4]) == [0, 2, 3, 4]
    for text in ("", "-1", "1.5", "3-1", "x", "0-999999999"):
        with pytest.raises(InputError):
            read_seeds(text)
