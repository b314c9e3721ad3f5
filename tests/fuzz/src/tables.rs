//! An input is a table's file, in any format.

use hearth_table::{Limits, Lines, Options, Table, TextTable, Verbatim};

use crate::in_project;

/// Below the defaults, so that an input that asks for much is refused and not taken for a hang.
const LIMITS: Limits =
    Limits { rows: 10_000, columns: 1000, cells: 100_000, cell_bytes: 10_000, bytes: 1_000_000 };

const TEXTS: [&str; 5] = [
    "Title\n\nx;pay\r\n\"1.234,5\";-2e3\n;7\n____\nSource: survey",
    "\u{feff}sep=,\npay,X\n1 000,\"0.5\"\n",
    "item,pay,day\na,\"$1,200.50\",13/04/2026\nb,($0.50),4 Mar 2026\nc,NA,\nTotal,$1200,\n",
    "| größe | pay | paid |\n|---|---|---|\n| a | 12.5% | true |\n| b | 7.5% | no |\n",
    "i\tpay\na\t10\nb\t20\nSubtotal\t30\nc\t1\nd\t4\nSubtotal\t5\nAll items\t35\n",
];

pub fn run(input: &[u8]) -> bool {
    let options = Options { limits: LIMITS, ..Options::default() };
    let _ = Lines::read(input.into(), &options).map(|lines| lines.to_vec().len());
    let _ = Verbatim::read(input.into(), &[], &options);
    let _ = TextTable::read(input.into(), &["pay"], &options);
    let read = |wanted: &[&str]| {
        let table = Table::read(input.into(), wanted, options.clone());
        table.is_ok_and(|table| {
            let columns = 0..table.names().len();
            columns.filter(|&column| table.values(column).is_err()).count() == 0
        })
    };
    read(&["pay"]) | read(&[])
}

pub fn seeds() -> Vec<Vec<u8>> {
    let folder = in_project("client/table/tests/files");
    let files = ["wages.xlsx", "wages.xls", "wages.ods", "types.parquet"];
    let files = files.map(|name| std::fs::read(folder.join(name)).unwrap());
    TEXTS.map(Vec::from).into_iter().chain(files).collect()
}
