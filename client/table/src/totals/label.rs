//! What a row's text says about whether it is a total.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::cell::Content;
use crate::grid::Row;
use crate::{Rows, Table};

/// Words that mean a total.
const TOTALS: &str = "total totals subtotal subtotals grandtotal sum summe gesamt insgesamt \
    gesamtsumme zwischensumme endsumme gesamtergebnis gesamtbetrag zusammen totaux totale subtotale \
    totales totaal subtotaal totalt summa suma razem ogółem celkem spolu yhteensä összesen \
    toplam jumlah ukupno kokku kopā skupaj общо σύνολο итого итог всего всього разом المجموع الإجمالي कुल รวม \
    合计 合計 总计 總計 総計 小计 小計 합계 총계 소계";

/// Words that may mean a total, but also name ordinary rows.
const HINTS: &str = "all overall altogether combined alle ensemble somme soma tot σ ∑ ergebnis tổng 計 计 계 全国 全体";

/// How compound words for a total start or end.
const STEMS: [&str; 8] = ["total", "gesamt", "totaal", "合计", "合計", "总计", "總計", "합계"];

/// Words that mean another summary.
const STATISTICS: &str = "average avg mean median min max minimum maximum count std stdev \
    durchschnitt mittelwert moyenne promedio média среднее 平均";

/// Words that add nothing to "total".
const FILLERS: [&str; 7] = ["grand", "sub", "sous", "general", "général", "geral", "generale"];

/// A longer text is no label.
const LONGEST: usize = 80;

static VOCABULARY: LazyLock<HashMap<&str, Label>> = LazyLock::new(|| {
    let lists = [(TOTALS, Label::Total), (HINTS, Label::Partial), (STATISTICS, Label::Statistic)];
    let words = |(list, label): (&'static str, Label)| list.split(' ').map(move |it| (it, label));
    lists.into_iter().flat_map(words).collect()
});

/// How strongly a row's text suggests a total, from the weakest to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Label {
    Plain,
    /// Empty, or text, where the other rows have a label or a serial number. Or a word that a wrong
    /// guess at the encoding may have garbled.
    Odd,
    /// "Average".
    Statistic,
    /// "Total payments", but also "Total Energies".
    Partial,
    /// "Total", "Sub-total:" or "Grand total (EUR)".
    Total,
}

/// Each row's label. Rows that the user has `kept` are plain.
pub(super) fn read(table: &Table, rows: &[u32], columns: &[usize], kept: &Rows) -> Vec<Label> {
    let rows = || rows.iter().map(|&index| table.grid.row(index as usize));
    let mut labels = odd_labels(table, columns, rows());
    let mut lower = String::new();
    for &column in columns {
        let texts = || rows().map(|row| row.cell(column).text());
        let found: Vec<_> = texts().map(|text| of_text(text, &mut lower)).collect();
        // A word that every row has tells none of them apart.
        let varies = texts().zip(texts().skip(1)).any(|(above, below)| above != below);
        if varies && found.iter().any(|&label| label != Label::Total) {
            labels.iter_mut().zip(found).for_each(|(label, found)| *label = found.max(*label));
        }
    }
    for (label, _) in labels.iter_mut().zip(rows()).filter(|(_, row)| kept.contains(row.number)) {
        *label = Label::Plain;
    }
    labels
}

/// The label that one cell's `text` gives its row. `lower` is a buffer to reuse.
fn of_text(text: &str, lower: &mut String) -> Label {
    if text.len() > LONGEST || !text.contains(char::is_alphabetic) {
        return Label::Plain;
    }
    lower.clear();
    lower.extend(text.chars().flat_map(char::to_lowercase));
    let unbracketed = lower.split('(').find(|part| !part.is_empty()).unwrap_or_default();
    let words = unbracketed.split(|char: char| !char.is_alphanumeric());
    let mut words = words.filter(|word| !word.is_empty() && !FILLERS.contains(word));
    let first = words.next().map_or(Label::Plain, of_word);
    match words.map(of_word).max() {
        Some(later) => first.max(later).min(Label::Partial),
        None => first,
    }
}

fn of_word(word: &str) -> Label {
    let has_stem = || STEMS.iter().any(|stem| word.starts_with(stem) || word.ends_with(stem));
    match VOCABULARY.get(word) {
        Some(&label) => label,
        None if has_stem() => Label::Partial,
        None => Label::Plain,
    }
}

/// Marks the few rows whose cell in the column of labels is unlike the others. That column is the
/// first, if it counts the rows, or else the first that does not hold numbers.
fn odd_labels<'a>(
    table: &Table,
    columns: &[usize],
    rows: impl Iterator<Item = Row<'a>> + Clone,
) -> Vec<Label> {
    let serial = |row: Row| row.cell(0).text().parse::<u32>().ok().map(u64::from);
    let serials = rows.clone().filter_map(serial);
    let is_serial = serials.clone().nth(2).is_some()
        && serials.clone().zip(serials.skip(1)).all(|(earlier, later)| later == earlier + 1);
    let column = columns.iter().copied().find(|&column| !table.profile.holds_numbers(column));
    let is_odd = |row: Row| {
        let is_text_among_numbers = || {
            table.profile.holds_numbers(0) && table.profile.content(row.cell(0)) == Content::Text
        };
        let is_unread = |text: &str| text.is_empty() || table.may_be_garbled(text);
        (is_serial && row.cell(0).text().is_empty())
            || column.is_some_and(|column| is_unread(row.cell(column).text()))
            || is_text_among_numbers()
    };
    let mut labels: Vec<_> =
        rows.map(|row| if is_odd(row) { Label::Odd } else { Label::Plain }).collect();
    if 2 * labels.iter().filter(|&&label| label == Label::Odd).count() >= labels.len() {
        labels.fill(Label::Plain);
    }
    labels
}
