"""Writes the files beside it, so that the reader is tested on other programs' output.

It needs pandas, pyarrow, openpyxl, odfpy and xlwt.
"""

from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import xlwt

HERE = Path(__file__).parent

ROWS = [
    ["Wages", None, None, None, None],
    [None] * 5,
    ["name", "pay", "paid", "day", "code"],
    ["Zoë", 0.1, True, date(2026, 3, 4), "007"],
    ["NA", 0.1 + 0.2, False, date(1999, 12, 31), "010"],
    ["Bo", 1234.567, None, None, "123"],
    ["Total", 1234.967, None, None, None],
]


def write_workbooks() -> None:
    for name in ["wages.xlsx", "wages.ods"]:
        pd.DataFrame(ROWS, dtype=object).to_excel(HERE / name, header=False, index=False)

    old = xlwt.Workbook()
    sheet = old.add_sheet("Wages")
    for row, cells in enumerate(ROWS):
        for column, cell in enumerate(cells):
            style = "YYYY-MM-DD" if isinstance(cell, date) else "General"
            sheet.write(row, column, cell, xlwt.easyxf(num_format_str=style))
    old.save(HERE / "wages.xls")

    book = openpyxl.Workbook()
    book.active.append(["These figures are made up."])
    for title, pay in [("North", 1), ("South's", 2), ("Draft", "=1+2")]:
        sheet = book.create_sheet(title)
        for cells in [["name", "pay"], ["a", 10], ["b", pay]]:
            sheet.append(cells)
    book["Draft"].sheet_state = "hidden"
    book.save(HERE / "regions.xlsx")


def write_parquet() -> None:
    midnight = datetime(2026, 3, 4)
    table = pa.table(
        {
            "text": ["NA", None, " 007 "],
            "list": [[1, 2], [], None],
            "double": [0.1, float("nan"), 1e-7],
            "single": pa.array([0.1, None, 2.5], pa.float32()),
            "half": pa.array([0.5, None, -2.0], pa.float16()),
            "signed": [-(2**63), None, 2**53 + 1],
            "unsigned": pa.array([2**64 - 1, None, 1], pa.uint64()),
            "decimal": [Decimal("-0.05"), None, Decimal("12345678901234567890.10")],
            "boolean": [True, None, False],
            "date": [midnight.date(), None, date(1960, 1, 31)],
            "midnight": pa.array([midnight, None, midnight], pa.timestamp("ns")),
            "instant": pa.array([midnight.replace(hour=9), None, None], pa.timestamp("ms")),
        }
    )
    codecs = ["snappy", "zstd", "gzip", "lz4", "none"]
    names = [name if name != "list" else "list.list.element" for name in table.column_names]
    by_column = {name: codecs[index % len(codecs)] for index, name in enumerate(names)}
    options = {"store_schema": False, "write_statistics": False, "row_group_size": 2}
    pq.write_table(table, HERE / "types.parquet", compression=by_column, **options)


write_workbooks()
write_parquet()
