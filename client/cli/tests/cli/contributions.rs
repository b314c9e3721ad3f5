//! `keygen`, `put`, `run`, `get` and `manage`, against a server that outlives them.

use std::os::unix::fs::PermissionsExt;

use encoding_rs::WINDOWS_1252;
use hearth_client::planner::Collection;
use hearth_client::{Client, PublicKey, SecretKey};
use hearth_server::{Config, DeviceChoice, MetricsAddress, Server};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::reading::saved_on_windows;
use crate::{assert_fails, hearth, printed};

pub struct Survey {
    pub url: String,
    /// Of both files, without an extension.
    pub name: String,
    _server: Server,
    _folder: TempDir,
}

impl Survey {
    pub async fn new(plan: &str) -> Self {
        let (listen, metrics_listen) = (([127, 0, 0, 1], 0).into(), MetricsAddress(None));
        let config =
            Config { listen, metrics_listen, device: DeviceChoice::Cpu, ..Config::default() };
        let (server, folder) =
            (Server::start(&config).await.unwrap(), tempfile::tempdir().unwrap());
        let (url, name) =
            (server.address().to_string(), format!("{}/pay", folder.path().display()));
        printed(&format!("keygen {name} {plan} --server {url}"), b"");
        Self { url, name, _server: server, _folder: folder }
    }

    pub fn line(&self, command: &str, rest: &str) -> String {
        format!("--server {} {command} {}.pub {rest}", self.url, self.name)
    }

    pub fn put(&self, name: &str, table: &str) {
        printed(&self.line("put", &format!("- --name {name}")), table.as_bytes());
    }

    fn run_and_get(&self, arguments: &str) -> Value {
        let run: Value =
            serde_json::from_str(&printed(&self.line("run", &format!("--json{arguments}")), b""))
                .unwrap();
        let got: Value = serde_json::from_str(&printed(&self.line("get", "--json"), b"")).unwrap();
        assert_eq!((&got["run"], &got["contributions"]), (&run["run"], &run["contributions"]));
        got
    }
}

fn singles(got: &Value) -> Vec<&str> {
    got["results"]
        .as_array()
        .unwrap()
        .iter()
        .map(|result| result["value"].as_str().unwrap())
        .collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn put_reads_what_windows_saves() {
    let survey = Survey::new("sum(größe) --column größe:2:10000 --rows 8").await;
    let text = "Name;Größe\nZoë;1.200,50\nBo;99,50\nSumme;1.300,00\n";
    let western = WINDOWS_1252.encode(text).0.into_owned();
    for (index, bytes) in saved_on_windows(text).into_iter().chain([western]).enumerate() {
        printed(&survey.line("put", &format!("- --name office{index}")), &bytes);
    }
    assert_eq!(singles(&survey.run_and_get("")), ["5200"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn contributions_count_once_and_whole() {
    let survey = Survey::new(
        "mean(pay) var(pay) sum(pay*age) --column pay:2:1000000 --column age:0:120 --rows 6",
    )
    .await;
    let mode = std::fs::metadata(format!("{}.key", survey.name)).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
    assert_fails(&survey.line("get", "--json"), "", 1, "nothing has been run");
    survey.put("north", "pay,age\n1000.50,30\n-999999.99,\n");
    survey.put("south", "Age;note;Pay\n40;a;2.000,25 €\n50;b;NA\n90;Total;2.000,25 €\n");

    let refused = [
        ("north", "pay,age\n5,5\n", "has contributed already"),
        (
            "west",
            "pay,age\n5,121\n",
            "row 2, column 2 (\"age\"): 121 is outside the column's range of ±120",
        ),
        ("west", "pay,age\n0.125,1\n", "more decimals than the column's 2; use --round 2"),
        ("west", "pay\n5\n", "no column \"age\""),
    ];
    for (name, table, phrase) in refused {
        assert_fails(&survey.line("put", &format!("- --name {name}")), table, 1, phrase);
    }
    // An upload that no contribution names is what a put leaves if it is cut off.
    let collection =
        Collection::from_bytes(&std::fs::read(format!("{}.pub", survey.name)).unwrap()).unwrap();
    let key =
        SecretKey::from_bytes(&std::fs::read(format!("{}.key", survey.name)).unwrap()).unwrap();
    let public = PublicKey::from_bytes(&key.public_key().unwrap().to_bytes().unwrap()).unwrap();
    let session = Client::connect(&survey.url)
        .await
        .unwrap()
        .join_session(collection.session_id(), None)
        .await
        .unwrap();
    session
        .upload(&public.encrypt(hearth_client::Plaintext::new(&[77i64]).with_range(77.0)).unwrap())
        .await
        .unwrap()
        .keep();

    let got = survey.run_and_get("");
    assert_eq!(
        got["contributions"],
        json!([{"name": "north", "rows": 2}, {"name": "south", "rows": 2}])
    );
    let cents = [100_050i128, -99_999_999, 200_025];
    let spread = 3 * cents.iter().map(|x| x * x).sum::<i128>() - cents.iter().sum::<i128>().pow(2);
    let variance = hearth_schemes::formula::Rational::new(spread.into(), 90_000.into());
    assert_eq!(
        singles(&got),
        ["-332333.08", &hearth_schemes::formula::to_text(&variance), "110025"]
    );

    let surplus = "pay,age\n1,1\n2,2\n3,3\n";
    assert_fails(&survey.line("put", "- --name east"), surplus, 1, "room for 2 more of its 6 rows");
    survey.put("east", "pay,age\n1,1\n2,5\n");
    assert_eq!(singles(&survey.run_and_get(" sum(age) --without north")), ["96"]);
    assert_fails(
        &survey.line("run", "sum(pay^6) --without north"),
        "",
        1,
        "not made for these expressions",
    );
    let earlier =
        printed(&survey.line("get", &format!("--run {}", got["run"].as_str().unwrap())), b"");
    assert!(earlier.starts_with("mean(pay) = -332333.08\n"), "{earlier}");
}

#[tokio::test(flavor = "multi_thread")]
async fn weights_are_averaged_with_tokens_that_allow_one_command_each() {
    let survey = Survey::new("w --column w:1:10 --rows 2 --combine mean --scheme paillier").await;
    let [put, run] = ["put", "run"]
        .map(|command| hearth(&survey.line("manage", &format!("grant {command}")), b""));
    let text =
        |bytes: &[u8]| str::from_utf8(bytes).unwrap().split_whitespace().last().unwrap().to_owned();
    let (putting, running) = (text(&put.stdout), text(&run.stdout));
    for (name, table) in [("a", "w\n1.5\n-2"), ("b", "w\n-0.5\n4"), ("c", "w\n2\n1")] {
        survey.put(&format!("{name} --token {putting}"), table);
    }
    assert_fails(&survey.line("run", &format!("--token {putting}")), "", 1, "upload-only");
    assert_eq!(
        survey.run_and_get(&format!(" --token {running}"))["results"][0]["values"],
        json!(["1", "1"])
    );
    assert_fails(&survey.line("put", "- --name d"), "w\n1", 1, "each needs 2 rows");
    assert_fails(&survey.line("get", &format!("--token {running}")), "", 1, "compute-only");

    assert_fails(&survey.line("manage", "revoke 12"), "", 1, "no token has the id");
    printed(&survey.line("manage", &format!("revoke {}", text(&put.stderr))), b"");
    assert_fails(
        &survey.line("put", &format!("- --name d --token {putting}")),
        "w\n1\n1",
        1,
        "give it with --token",
    );
    printed(&survey.line("manage", "renew --days 30"), b"");
    printed(&survey.line("manage", "close"), b"");
    assert_fails(&survey.line("get", "--json"), "", 1, "no session");
}

#[tokio::test(flavor = "multi_thread")]
async fn key_files_are_never_overwritten_or_mistaken() {
    let plan = "sum(x) --column x:0:9 --rows 5";
    let Survey { url, name, .. } = &Survey::new(plan).await;
    assert_fails(&format!("keygen {name} {plan} --server {url}"), "", 1, "exists already");
    assert_fails(&format!("keygen {name}2 {plan}"), "", 1, "a server that outlives it");
    assert_fails(&format!("run {name}.key --server {url}"), "", 1, "it is the secret key");
    assert_fails(
        &format!("get {name}.pub --key {name}.pub --server {url}"),
        "",
        1,
        "not a Hearth secret key",
    );
    printed(&format!("keygen {name}2 {plan} --server {url}"), b"");
    assert_fails(&format!("get {name}.pub --key {name}2.key --server {url}"), "", 1, "another key");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_contributor_must_consent_to_an_owner_who_can_read_its_rows() {
    let survey = Survey::new("mean(age) --column age:0:120 --rows 10").await;
    survey.put("a", "age\n30\n");
    let (secret, away) = (format!("{}.key", survey.name), format!("{}.away", survey.name));
    std::fs::rename(&secret, &away).unwrap();
    let put = survey.line("put", "- --name c");
    assert_fails(&put, "age\n41\n67\n", 1, "add --trust-owner");
    // Another key of the same name is no proof of ownership.
    let other = Survey::new("x --column x:0:1 --rows 1").await;
    std::fs::copy(format!("{}.key", other.name), &secret).unwrap();
    assert_fails(&put, "age\n41\n67\n", 1, "add --trust-owner");
    std::fs::rename(&away, &secret).unwrap();
    let recovery = " age --without a";
    assert_fails(&survey.line("run", recovery.trim()), "", 1, "no contributions");

    std::fs::rename(&secret, &away).unwrap();
    printed(&format!("{put} --trust-owner"), b"age\n41\n67\n");
    std::fs::rename(&away, &secret).unwrap();
    assert_eq!(survey.run_and_get(recovery)["results"][0]["values"], json!(["41", "67"]));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_key_that_a_refused_run_advises_can_run_it() {
    let columns = "--column x:0:9 --rows 2";
    let survey = Survey::new(&format!("sum(x) {columns}")).await;
    survey.put("a", "x\n2\n3\n");
    assert_fails(&survey.line("run", "sum(x^8)"), "", 1, "keygen");
    let survey = Survey::new(&format!("sum(x^8) {columns}")).await;
    survey.put("a", "x\n2\n3\n");
    assert_eq!(singles(&survey.run_and_get("")), ["6817"]);
}
