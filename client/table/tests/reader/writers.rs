//! Writing a page of cells in each format.

use std::io::{Cursor, Write};
use std::sync::Arc;

use flate2::Compression;
use flate2::write::GzEncoder;
use parquet::data_type::{ByteArray, ByteArrayType, DoubleType};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

#[derive(Clone)]
pub enum Cell {
    Text(String),
    Number(f64),
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn zip(parts: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in parts {
        archive.start_file(name, SimpleFileOptions::default()).unwrap();
        archive.write_all(content.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// Each row's cells, between tags.
fn markup(page: &[Vec<Cell>], row_tag: &str, write: impl Fn(&Cell) -> String) -> String {
    let row = |cells: &Vec<Cell>| {
        format!("<{row_tag}>{}</{row_tag}>", cells.iter().map(&write).collect::<String>())
    };
    page.iter().map(row).collect()
}

pub fn xlsx(page: &[Vec<Cell>]) -> Vec<u8> {
    xlsx_of_markup(&markup(page, "row", |cell| match cell {
        Cell::Text(text) => format!(r#"<c t="inlineStr"><is><t>{text}</t></is></c>"#),
        Cell::Number(number) => format!("<c><v>{number:.16e}</v></c>"),
    }))
}

pub fn xlsx_of_markup(rows: &str) -> Vec<u8> {
    let link = |kind: &str, target: &str| {
        let kind =
            format!("http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}");
        format!(
            r#"<Relationships><Relationship Id="a" Type="{kind}" Target="{target}"/></Relationships>"#
        )
    };
    zip(&[
        ("[Content_Types].xml", "<Types/>"),
        ("_rels/.rels", &link("officeDocument", "xl/workbook.xml")),
        ("xl/workbook.xml", r#"<workbook><sheets><sheet name="A" r:id="a"/></sheets></workbook>"#),
        ("xl/_rels/workbook.xml.rels", &link("worksheet", "worksheets/a.xml")),
        ("xl/worksheets/a.xml", &format!("<worksheet><sheetData>{rows}</sheetData></worksheet>")),
    ])
}

pub fn ods(page: &[Vec<Cell>]) -> Vec<u8> {
    ods_of_markup(&markup(page, "table:table-row", |cell| match cell {
        Cell::Text(text) => format!(r#"<table:table-cell office:string-value="{text}"/>"#),
        Cell::Number(number) => format!(r#"<table:table-cell office:value="{number}"/>"#),
    }))
}

pub fn ods_of_markup(rows: &str) -> Vec<u8> {
    zip(&[
        ("mimetype", "application/vnd.oasis.opendocument.spreadsheet"),
        ("META-INF/manifest.xml", "<manifest:manifest/>"),
        ("content.xml", &format!(r#"<table:table table:name="A">{rows}</table:table>"#)),
    ])
}

/// A Parquet file whose first column is text, and whose others are floats. Text among those is null.
pub fn parquet(names: &[&str], rows: &[Vec<Cell>]) -> Vec<u8> {
    let floats: String = names[1..].iter().map(|name| format!("optional double {name};")).collect();
    let schema = format!("message m {{ required binary {} (UTF8); {floats} }}", names[0]);
    let schema = Arc::new(parse_message_type(&schema).unwrap());
    let mut file = SerializedFileWriter::new(Vec::new(), schema, Default::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    for index in 0..names.len() {
        let mut texts = Vec::new();
        let mut numbers = Vec::new();
        let mut levels = Vec::new();
        for row in rows {
            match &row[index] {
                Cell::Text(text) => texts.push(ByteArray::from(&text[..])),
                Cell::Number(number) => numbers.push(*number),
            }
            levels.push(matches!(row[index], Cell::Number(_)).into());
        }
        let mut column = group.next_column().unwrap().unwrap();
        match index {
            0 => column.typed::<ByteArrayType>().write_batch(&texts, None, None).unwrap(),
            _ => column.typed::<DoubleType>().write_batch(&numbers, Some(&levels), None).unwrap(),
        };
        column.close().unwrap();
    }
    group.close().unwrap();
    file.into_inner().unwrap()
}
