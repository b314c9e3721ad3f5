//! `hearth lookup` and `hearth search`, with a store that outlives each command.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::command;

struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &[u8])]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        files
            .iter()
            .for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
        Self(folder)
    }

    /// What a command prints, or else its message.
    fn run(&self, arguments: &str) -> Result<String, String> {
        let mut command = command(arguments);
        let output = command.current_dir(&self.0).env("HEARTHD_STORE", "store").output().unwrap();
        let [printed, message] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        if output.status.success() { Ok(printed) } else { Err(message) }
    }

    fn results(&self, arguments: &str) -> Value {
        serde_json::from_str::<Value>(&self.run(arguments).unwrap()).unwrap()["results"].take()
    }

    #[track_caller]
    fn assert_refuses(&self, arguments: &str, phrase: &str) {
        let message = self.run(arguments).unwrap_err();
        assert!(message.contains(phrase), "{message}");
    }
}

#[test]
fn a_table_is_published_as_it_was_saved_and_then_updated() {
    let folder = Folder::with(&[
        (
            "agents.csv",
            b"Agents\r\n\r\nCode;Name;\r\n007;Bond;\r\n7;\x1b[2J =1,50;\r\n\r\n-7;\r\nTotal;NA;\r\n",
        ),
        ("new.csv", b"name,code\nM,007\nQ,007\n"),
        ("gone.txt", b"\xef\xbb\xbfTotal\r\n\r\nabsent"),
        ("short.csv", b"code,name\n007\n"),
        ("list.txt", b"a,b\nc\n"),
        ("ragged.csv", b"code,name\n1,a\n2,b,c\n"),
    ]);
    assert!(
        folder
            .run("lookup publish agents agents.csv --key code")
            .unwrap()
            .contains("with 4 records")
    );
    let rows = |key: &str, names: &[&str]| json!({"key": key, "rows": Vec::from_iter(names.iter().map(|name| json!({"Code": key, "Name": name})))});
    let expected =
        [rows("007", &["Bond"]), rows("07", &[]), rows("-7", &[""]), rows("Total", &["NA"])];
    assert_eq!(folder.results("lookup get agents 007 07 -7 Total --json"), json!(expected));
    assert_eq!(
        folder.run("lookup get agents 7 8").unwrap(),
        "Code  Name\n7     \\u{1b}[2J =1,50\n"
    );

    folder
        .assert_refuses("lookup update agents --put ragged.csv --delete gone.txt", "--skip-row 3");
    folder.assert_refuses("lookup publish agents new.csv --key id", "no column \"id\"");
    assert!(
        folder
            .run("lookup update agents --put new.csv --delete gone.txt")
            .unwrap()
            .contains("version 2, with 2 records put and 1 key deleted")
    );
    let expected = [rows("007", &["M", "Q"]), rows("Total", &[])];
    assert_eq!(folder.results("lookup get agents 007 Total --json"), json!(expected));
    folder.assert_refuses("lookup update agents --put short.csv", "row 2 has 1 cell");
    assert!(folder.run("lookup update agents --delete new.csv").unwrap().contains("1 key deleted"));
    assert_eq!(folder.results("lookup get agents 007 --json"), json!([rows("007", &[])]));

    folder.run("lookup publish list list.txt --key word --columns word --public").unwrap();
    assert_eq!(folder.run("lookup get list a,b a c").unwrap(), "word\na,b\nc\n");
    assert!(folder.run("catalog list").unwrap().contains("lookup table"));
}

#[test]
fn an_index_returns_cosines_and_payloads() {
    let folder = Folder::with(&[
        ("vectors.csv", b",0,1\n0,5,0\n1,0,2\n"),
        ("names.txt", b"east\r\nnorth\r\n\r\n"),
        ("more.csv", b"x,y\n-1,0\n"),
        ("more.txt", b"west"),
        ("latin.txt", b"Gr\xf6\xdfe\n"),
        ("queries.csv", b"x,y\n3,4\n"),
    ]);
    folder.assert_refuses(
        "search publish compass vectors.csv --payloads more.txt",
        "1 payload for 2 vectors",
    );
    let published = folder.run("search publish compass vectors.csv --payloads names.txt").unwrap();
    assert!(published.contains("100.0%") && published.contains("reconstruct"), "{published}");
    folder.assert_refuses("search insert compass more.csv --payloads latin.txt", "--encoding");
    folder.run("search insert compass more.csv --payloads more.txt").unwrap();
    folder.assert_refuses("lookup publish compass more.csv --key x", "is a search index");
    let results = folder.results("search query compass queries.csv --json");
    let hit = |hit: &Value| {
        json!([hit["index"], (100.0 * hit["score"].as_f64().unwrap()).round(), hit["payload"]])
    };
    let hits = Vec::from_iter(results[0].as_array().unwrap().iter().map(hit));
    assert_eq!(json!(hits), json!([[1, 80.0, "north"], [0, 60.0, "east"], [2, -60.0, "west"]]));
}

#[test]
fn an_index_matches_a_tables_columns_by_name() {
    let folder = Folder::with(&[
        ("vectors.csv", b"x,y\n5,0\n0,2\n"),
        ("west.csv", b"y,x\n0,-1\n"),
        ("swapped.csv", b"Y,name,X\n9,up,2\n2,left,-9\n"),
        ("numbered.csv", b",0,1\n0,2,9\n1,-9,2\n"),
        ("other.csv", b"y,z\n9,2\n"),
    ]);
    folder.run("search publish compass vectors.csv").unwrap();
    folder.run("search insert compass west.csv").unwrap();
    for file in ["swapped.csv", "numbered.csv"] {
        let results = folder.results(&format!("search query compass {file} --json"));
        assert_eq!([&results[0][0]["index"], &results[1][0]["index"]], [1, 2], "{file}");
    }
    folder.assert_refuses("search query compass other.csv", "no column \"x\"");
}

#[test]
fn a_first_row_of_numbers_is_a_header_only_by_a_flag_or_by_its_names() {
    let folder =
        Folder::with(&[("pairs.csv", b"0,1\n1,0\n1,1\n"), ("years.csv", b"2022,2023\n1,0\n")]);
    for file in ["pairs.csv", "years.csv"] {
        folder.assert_refuses(&format!("search publish sums {file}"), "--header-row 1");
    }
    folder.run("search publish sums years.csv --header-row 1").unwrap();
    assert_eq!(folder.results("search query sums years.csv --json")[0][0]["index"], 0);
    folder.assert_refuses("search query sums pairs.csv", "--header-row 1");
}

#[test]
fn an_update_never_fills_two_columns_from_one() {
    let folder = Folder::with(&[("all.csv", b"id,T,t\n1,300,5\n"), ("part.csv", b"id,t\n1,6\n")]);
    folder.run("lookup publish runs all.csv --key id").unwrap();
    folder
        .assert_refuses("lookup update runs --put part.csv", "\"T\" and \"t\" each need a column");
    assert_eq!(folder.run("lookup get runs 1").unwrap(), "id  T    t\n1   300  5\n");
}

#[test]
fn reading_flags_describe_a_lone_file_of_deletions() {
    let folder = Folder::with(&[
        ("table.csv", b"id,name\na,1\nb,2\nc,3\nd,4\ne,5\nf,6\ng,7\n"),
        ("titled.csv", b"Leavers\nid,name\ng,7\n"),
        ("two.csv", b"id,name\na,1\nb,2\n"),
        ("list.txt", b"b\nc\n"),
        ("colons.txt", b"name:id\n4:d\n"),
        ("headless.csv", b"5,e\n"),
    ]);
    folder.run("lookup publish t table.csv --key id").unwrap();
    for file in [
        "two.csv --skip-row 3",
        "list.txt --skip-row 1",
        "titled.csv",
        "colons.txt --delimiter :",
        "headless.csv --columns name,id",
    ] {
        let printed = folder.run(&format!("lookup update t --delete {file}")).unwrap();
        assert!(printed.contains("1 key deleted"), "{file}: {printed}");
    }
    assert_eq!(folder.run("lookup get t a b c d e f g").unwrap(), "id  name\nb   2\nf   6\n");
}

#[test]
fn both_workloads_check_their_results() {
    let folder = Folder::with(&[]);
    for options in
        ["lookup --changes 10", "lookup --public --whole", "search --dimensions 8 --value-bytes 5"]
    {
        let report = folder
            .run(&format!("load --size 100 --clients 2 --seconds 0.1 --json --workload {options}"));
        let report: Value = serde_json::from_str(&report.unwrap()).unwrap();
        assert!(report["checked"].as_u64() >= Some(2) && report["records"] == 100, "{report}");
        assert_eq!([&report["wrong"], &report["errors"]], [0, 0]);
    }
}
