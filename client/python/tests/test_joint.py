"""Studies under a joint key, against pandas."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import hearth

NAMES = ["north", "south", "east", "west"]


@pytest.fixture
def parties(tmp_path):
    return [hearth.Party.create(tmp_path / f"{name}.secret") for name in NAMES]


def joined(client, parties, question, **terms):
    study = hearth.Study.create(client, question, [party.identity for party in parties], **terms)
    with ThreadPoolExecutor(len(parties)) as threads:
        list(threads.map(lambda party: study.join(party, wait=60), parties))
    return study


def test_three_of_four_answer_a_grouped_query(client, parties, tmp_path):
    rng = np.random.default_rng(30)
    tables = [
        pd.DataFrame({"ward": rng.choice(["a", "b"], 20), "age": rng.integers(0, 100, 20)})
        for _ in parties
    ]
    query = "SELECT ward, count(*) n, sum(age) s FROM t WHERE age >= 18 GROUP BY ward ORDER BY ward"
    study = joined(client, parties, query, threshold=3, like=tables[0])
    assert hearth.Study(client, bytes(study)).digest == study.digest
    assert study.digest in study.explain() and study.parties == NAMES
    assert study.explain(parties[1]).startswith(study.explain() + "\nyou are south (")
    with pytest.raises(hearth.AccessError, match="not in the study's roster"):
        study.explain(hearth.Party.create(tmp_path / "other.secret", "south"))

    tables[3].to_csv(tmp_path / "west.csv", index=False)
    for party, table in zip(parties, [*tables[:3], tmp_path / "west.csv"], strict=True):
        study.put(party, table)
    run = study.run(quorum=NAMES[1:])
    assert (run.contributors, run.quorum) == (NAMES, NAMES[1:])
    assert study.inspect() == run
    assert [study.approve(party) for party in parties[1:3]] == [run, run]
    with pytest.raises(hearth.NotFoundError, match="waiting for west to approve"):
        study.get(parties[0])
    study.approve(parties[3])

    adults = pd.concat(tables).query("age >= 18")
    expected = adults.groupby("ward").age.agg(["count", "sum"]).reset_index()
    assert study.get(parties[0]).to_numpy().tolist() == expected.to_numpy().tolist()
    with pytest.raises(hearth.AccessError, match="round 0 is closed"):
        study.run(without="north")
    study.renew(parties[2], 60)
    study.close(parties[2])
    with pytest.raises(hearth.NotFoundError, match="no session"):
        study.run()


def test_expressions_leave_out_empty_cells(client, parties):
    parties = parties[:3]
    study = joined(client, parties, ["mean(x)", "sum(x^2)"], columns={"x": (1, 9.5)}, rows=3)
    with pytest.raises(hearth.RangeError, match="outside its range"):
        study.put(parties[0], {"x": [9.6]})
    with pytest.raises(hearth.RangeError, match="the key allows from 1 to 1"):
        study.put(parties[0], {"x": [1]}, weight=2)
    with pytest.raises(hearth.InvalidInputError, match='no column "x"'):
        study.put(parties[0], {"y": [1]})
    with pytest.raises(hearth.InvalidInputError, match='both named "x"'):
        study.put(parties[0], pd.DataFrame([[1, 2]], columns=["x", "x"]))
    tables = [{"x": [1.5, None, -9.5]}, pd.DataFrame({"x": [np.nan, 2.04]}), b"x\n8\nNA\n"]
    for party, table in zip(parties, tables, strict=True):
        study.put(party, table)
    study.run()
    for party in parties:
        study.approve(party)
    assert study.get(parties[0], exact=True) == {"mean(x)": 0.5, "sum(x^2)": Decimal("160.5")}


def test_arrays_of_different_shapes_are_not_paired(client, parties):
    parties = parties[:3]
    study = joined(client, parties, "sum(x * y)", columns={"x": (0, 9), "y": (0, 9)}, rows=6)
    grid = np.arange(6).reshape(2, 3)
    for turned in (grid.T, grid.T.tolist()):
        with pytest.raises(hearth.InvalidInputError, match="differ in shape"):
            study.put(parties[0], {"x": grid, "y": turned})


def test_one_column_never_stands_for_two(client, parties):
    parties = parties[:3]
    study = joined(client, parties, "sum(T - t)", columns={"T": (0, 9), "t": (0, 9)}, rows=3)
    for table in [{"t": [1]}, b"t\n1\n"]:
        with pytest.raises(hearth.InvalidInputError, match="each need a column"):
            study.put(parties[0], table)
    study = joined(client, parties, "SELECT sum(T), sum(t) FROM x")
    with pytest.raises(hearth.InvalidInputError, match="in one letter case or another"):
        study.put(parties[0], {"T": [300], "t": [3]})


LARGE = 2**53 + 1


@pytest.mark.parametrize(
    "column",
    [
        np.ma.array([LARGE, 7], mask=[False, True]),
        np.ma.array([LARGE, 7], mask=[False, True], dtype=object),
        [LARGE, float("nan")],
        [LARGE, np.ma.masked],
        pd.Series([LARGE, None], dtype="Int64"),
    ],
)
@pytest.mark.parametrize("question", ["sum(x)", "SELECT sum(x) FROM t"])
def test_an_empty_cell_adds_nothing_and_rounds_nothing(client, parties, question, column):
    parties = parties[:3]
    study = joined(client, parties, question, columns={"x": (0, 2**54)}, rows=2)
    for party, cells in zip(parties, [column, [0], [0]], strict=True):
        study.put(party, {"x": cells})
    study.run()
    for party in parties:
        study.approve(party)
    answer = study.get(parties[0], exact=True)
    assert (answer[question] if isinstance(answer, dict) else answer.iloc[0, 0]) == LARGE


def test_bad_terms_are_refused(client, parties, tmp_path):
    roster = [party.identity for party in parties]
    terms = {"columns": {"x": (0, 9)}, "rows": 5}
    for question, given, more, phrase in [
        ("sum(x)", roster[:2], terms, "from 3 to 100 parties"),
        ("sum(x)", roster, {**terms, "threshold": 2}, "more than half"),
        ("sum(x)", [*roster, tmp_path / "west.secret"], terms, "a party's secret"),
        ("sum(x)", roster, {}, "expressions need rows"),
        ("x", roster, terms, "a study shows only totals"),
        ("sum(x - mean(x))", roster, terms, "cannot hold another"),
        ("SELECT sum(x) FROM t", roster, {"combine": "mean"}, "stands alone"),
    ]:
        with pytest.raises(hearth.HearthError, match=phrase):
            hearth.Study.create(client, question, given, **more)
    with pytest.raises(hearth.HearthError, match="exists already"):
        hearth.Party.create(tmp_path / "west.secret")
