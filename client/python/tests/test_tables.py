"""`hearth.read_table`. The reader's own rules are tested beside it, in Rust."""

import gzip
from datetime import date
from decimal import Decimal
from fractions import Fraction

import pytest
from support import ROOT

import hearth

FILES = ROOT / "client/table/tests/files"


@pytest.mark.parametrize("name", ["wages.xlsx", "wages.xls", "wages.ods"])
def test_a_workbook_gives_typed_columns(name):
    table = hearth.read_table(FILES / name)
    assert {name: table[name] for name in table.names} == {
        "name": ["Zoë", "NA", "Bo"],
        "pay": [Decimal("0.1"), Decimal("0.3"), Decimal("1234.567")],
        "paid": [True, False, None],
        "day": [date(2026, 3, 4), date(1999, 12, 31), None],
        "code": ["007", "010", "123"],
    }
    assert table.notes == ["row 1 is left out as a title", "row 7 is left out as a total"]
    assert table.row_numbers == [4, 5, 6]
    assert table.numbers("paid") == [1, 0, None]
    assert table.text("PAY") == ["0.1", "0.3", "1234.567"]


def test_a_column_is_encrypted_exactly(client):
    file = gzip.compress("item;Größe\r\na;1.200,10 €\r\nb;0,20 €\r\nSumme;1.200,30 €".encode())
    with client.session(hearth.SecretKey()) as session:
        sizes = session.encrypt(hearth.read_table(file)["größe"])
        assert sizes.sum().decrypt_exact() == Fraction("1200.3")


@pytest.mark.parametrize(
    ("file", "kind", "advice", "expected"),
    [
        (b"i,x\na,10\nb,20\n,30", "numbers", 'skip_rows="4"', [10, 20]),
        (b"i,x\na,10\nb,20\n,30", "numbers", 'keep_rows="4"', [10, 20, 30]),
        (b"i;x\na;1.234", "numbers", 'decimal="comma"', [1234]),
        (b"x\n1\n?", "numbers", 'na="?"', [1, None]),
        (b"i,x\na,1\nb,-", "numbers", 'dash="zero"', [1, 0]),
        (b"x\n1e-45", "numbers", "round=12", [0]),
        (b"x\n03/04/2026", "dates", 'dates="mdy"', [date(2026, 3, 4)]),
        (b"x\n31-Jan-49", "dates", "first_year=1950", [date(2049, 1, 31)]),
        (b"y  x\na  5", "numbers", 'delimiter="space"', [5]),
    ],
)
def test_a_refusal_names_the_argument_that_settles_it(file, kind, advice, expected):
    def read(**keywords):
        return getattr(hearth.read_table(file, "x", **keywords), kind)("x")

    with pytest.raises(hearth.InvalidInputError) as refusal:
        read()
    assert advice in str(refusal.value)
    assert read(**eval(f"dict({advice})")) == expected


def test_unreadable_text_is_refused_until_its_encoding_is_named():
    file = "x\nyes".encode("utf-16-le")
    with pytest.raises(hearth.InvalidInputError, match="use encoding= to name"):
        hearth.read_table(file, "x").booleans("x")
    assert hearth.read_table(file, "x", encoding="utf-16le").booleans("x") == [True]


def test_sheets_rows_and_markers_are_given_as_python_values():
    with pytest.raises(hearth.InvalidInputError, match='sheet="North"'):
        hearth.read_table(str(FILES / "regions.xlsx"))
    assert hearth.read_table(FILES / "regions.xlsx", sheet="North")["pay"] == [10, 1]
    table = hearth.read_table(b"x\n1\n-999\n5\n7\n9", skip_rows=range(4, 6), na=[-999])
    assert table["x"] == [1, None, 9]


def test_what_cannot_be_read_is_named(tmp_path):
    with pytest.raises(FileNotFoundError):
        hearth.read_table(tmp_path / "absent.csv")
    with pytest.raises(hearth.InvalidInputError, match='no column "y" among "x"'):
        hearth.read_table(b"x\n1")["y"]
    with pytest.raises(hearth.InvalidInputError, match="point, comma"):
        hearth.read_table(b"x\n1", decimal=",")
    with (tmp_path / "vast.csv").open("wb") as file:
        file.truncate(5_000_000_000)
    with pytest.raises(hearth.LimitError):
        hearth.read_table(tmp_path / "vast.csv")
