"""SQL beside DuckDB, and its tables and answers as Python has them."""

import datetime
import importlib
import stat
from decimal import Decimal

import numpy as np
import pytest
from support import PROGRAMS, peer, run

import hearth


@pytest.mark.parametrize("seed", range(2))
def test_random_queries_get_the_answers_of_duckdb(url, seed):
    peer("duckdb")
    results = importlib.import_module("random_sql").trials(PROGRAMS / "hearth", url, seed)
    assert not [details for verdict, details in results if verdict == "differed"]
    assert sum(verdict == "agreed" for verdict, _ in results) >= 12


def test_the_example(example):
    peer("pandas")
    random = np.random.default_rng(1)
    teams = random.choice(["design", "sales", "support"], 2000)
    ages = random.integers(20, 66, 2000)
    pay = random.integers(30_000, 90_000, 2000)
    means = {team: f"{pay[(teams == team) & (ages >= 40)].mean():.2f}" for team in set(teams)}
    others = {"legal": "120000.00", "median": str(int(np.median([*pay, 120_000])))}
    assert example("payroll_sql") == means | others


def test_a_dataframe_comes_back_as_one(client):
    pandas = peer("pandas")
    data = pandas.DataFrame(
        {
            "team": pandas.Categorical(["red", None, "red"]),
            "pay": np.float32([0.1, np.nan, 0.2]),
            "level": pandas.array([1, None, 2], "Int64"),
            "remote": [True, False, True],
            "hired": pandas.to_datetime(["2020-01-01", None, "2020-01-02"]),
            "unused": [object()] * 3,
        }
    )
    query = """SELECT team, count(*) n, sum(pay) pay, sum(level) l, bool_and(remote) r,
        median(hired) hired FROM t GROUP BY team"""
    expected = {
        "team": ["red", None],
        "n": [2, 1],
        "pay": [0.3, np.nan],
        "l": pandas.array([3, None], "Int64"),
        "r": [True, False],
        "hired": np.array(["2020-01-01T12", "NaT"], "datetime64[us]"),
    }
    pandas.testing.assert_frame_equal(client.sql(data, query), pandas.DataFrame(expected))
    assert client.sql(data, "SELECT sum(pay) FROM t", exact=True).iat[0, 0] == Decimal("0.3")
    assert client.sql(data, "SELECT count(*) FROM t").iat[0, 0] == 3
    assert client.sql(data, "SELECT remote FROM t WHERE level > 5 GROUP BY 1").shape == (0, 1)


def test_the_command_line_takes_a_key_from_python(client, url, tmp_path):
    peer("pandas")
    table = client.upload_table(b"code,x,note\n007,1,a\n008,2,b\n", ["code", "x"])
    table.append(b"x,code\n10,9\n")
    table.append({"code": ["9"], "x": [2**70]})
    assert (table.columns, table.rows) == ({"code": "text", "x": "number"}, 4)
    query = "SELECT sum(x) AS x FROM t WHERE code = '9'"
    assert table.query(query).iat[0, 0] == 2**70 + 10
    assert "rounds     1" in table.explain(query)

    key = tmp_path / "t.key"
    table.save(key)
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    with pytest.raises(FileExistsError):
        table.save(key)
    printed = run(PROGRAMS / "hearth", "table", "query", key, query, "--csv", HEARTH_SERVER=url)
    assert printed.stdout == f"x\n{2**70 + 10}\n"
    table.close()
    with pytest.raises(hearth.NotFoundError):
        client.open_table(key)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"x": [1, "a"]}, "only one of those"),
        ({"x": [datetime.datetime(2020, 1, 1, tzinfo=datetime.timezone.utc)]}, "with a zone"),
        ({"x": [float("inf")]}, "not a number"),
        ({"x": [1], "y": [1, 2]}, "differ in length"),
        ({"x": [1], "X": [1]}, "rename one"),
        ({"x": []}, "no rows"),
        ({"x": {0: 10, 1: 20}}, "'x' is a dict, and must be a list"),
        ({"x": {10, 20}}, "'x' is a set"),
        ({"x": np.eye(2)}, "'x' has an array in a cell"),
        ({"x": np.array(["12000-01-01"], "datetime64[D]")}, "not a date"),
        (None, "a table is a file"),
    ],
)
def test_a_table_that_sql_cannot_hold_is_refused(client, data, cause):
    with pytest.raises(hearth.InvalidInputError, match=cause):
        client.upload_table(data)


def test_series_are_paired_only_if_their_indexes_agree(client):
    pandas = peer("pandas")
    age = pandas.Series({"ann": 30, "bob": 60})
    pay = pandas.Series({"bob": 900, "ann": 100})
    query = "SELECT sum(pay) FROM t WHERE age > 50"
    with pytest.raises(hearth.InvalidInputError, match="different pandas indexes"):
        client.sql({"age": age, "pay": pay}, query)
    assert client.sql({"age": age, "pay": pay.reindex(age.index)}, query).iloc[0, 0] == 900
    with pytest.raises(hearth.InvalidInputError, match="a Series is no table"):
        client.sql(pay, query)


def test_an_index_may_repeat_a_column(client):
    frame = peer("pandas").DataFrame({"id": [4, 5], "kg": [10, 20]}).set_index("id", drop=False)
    assert client.sql(frame, "SELECT sum(id * kg) FROM t").iloc[0, 0] == 140
    with pytest.raises(hearth.InvalidInputError, match='both named "id"'):
        client.sql(frame.assign(id=[6, 7]), "SELECT sum(id) FROM t")


def test_an_index_level_that_is_named_by_a_number_keeps_its_own_values(client):
    frame = peer("pandas").DataFrame([[1, 20, 300], [2, 30, 400]]).set_index([1, 0])
    assert client.sql(frame, 'SELECT sum("1"), sum("0") FROM t').iloc[0].tolist() == [50, 3]


def test_a_column_is_whatever_gives_its_cells_in_order(client):
    pandas = peer("pandas")
    weights = {10: 0.1, 20: 0.2}
    narrow = pandas.Series(weights.values(), dtype="float32")
    query = "SELECT sum(id * kg) FROM t"
    for column in (weights.values(), narrow.astype("category"), narrow.astype("float16")):
        assert client.sql({"id": weights.keys(), "kg": column}, query, exact=True).iat[0, 0] == 5
    with pytest.raises(hearth.InvalidInputError, match="'kg' is a DataFrame"):
        client.sql({"id": [1], "kg": pandas.DataFrame([[7]])}, query)


def test_midnights_join_a_column_of_timestamps(client):
    peer("pandas")
    table = client.upload_table({"at": np.array(["2026-03-04T07:15"], "datetime64[s]")})
    table.append({"at": np.array(["2026-03-05T00:00"], "datetime64[s]")})
    query = "SELECT count(*) FROM t WHERE at = TIMESTAMP '2026-03-05 00:00'"
    assert (table.rows, table.query(query).iat[0, 0]) == (2, 1)
