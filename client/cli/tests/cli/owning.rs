//! What only a key's owner can do, and `hearth sessions`.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::contributions::Survey;
use crate::{assert_fails, command, hearth, printed};

const PLAN: &str = "sum(x) --column x:0:9 --rows 5 --contributors 2";

#[track_caller]
fn notes(arguments: &str, input: &[u8]) -> String {
    let output = hearth(arguments, input);
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

fn sessions(survey: &Survey) -> Vec<Value> {
    let list = printed(&format!("sessions list --json --server {}", survey.url), b"");
    serde_json::from_str::<Value>(&list).unwrap()["sessions"].as_array().unwrap().clone()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_public_file_alone_manages_nothing() {
    let survey = Survey::new(PLAN).await;
    survey.put("a", "x\n4\n");
    let away = format!("{}.away", survey.name);
    std::fs::rename(format!("{}.key", survey.name), &away).unwrap();
    let actions = [
        "close",
        "grant put",
        "grant run",
        "tokens",
        "revoke 1",
        "remove a",
        "renew",
        "claim",
        "repair",
    ];
    for action in actions {
        assert_fails(&survey.line("manage", action), "", 1, "pay.key, and --key names no other");
    }
    printed(&survey.line("run", "--json"), b"");
    assert_eq!(printed(&survey.line("get", &format!("--key {away}")), b""), "sum(x) = 4\n");

    let other = Survey::new(PLAN).await;
    let close = |key: &str| survey.line("manage", &format!("close --key {key}"));
    assert_fails(&close(&format!("{}.key", other.name)), "", 1, "another collection's key");
    printed(&close(&away), b"");
    assert!(sessions(&survey).is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn tokens_are_bound_and_listed_and_limits_hold_at_put() {
    let survey = Survey::new(PLAN).await;
    let token = printed(&survey.line("manage", "grant put --name north"), b"");
    let put = |name: &str| survey.line("put", &format!("- --name {name} --token {}", token.trim()));
    assert_fails(&put("North"), "x\n1\n", 1, "only as \"north\"");
    printed(&put("north"), b"x\n1\n");
    let listed = printed(&survey.line("manage", "tokens"), b"");
    assert_eq!(&listed[32..], "  put as \"north\"\n");
    printed(&survey.line("manage", &format!("revoke {}", &listed[..32])), b"");
    assert_eq!(printed(&survey.line("manage", "tokens"), b""), "");

    survey.put("south", "x\n1\n");
    assert_fails(&survey.line("put", "- --name east"), "x\n1\n", 1, "limit of 2 contributors");
    assert_fails(&survey.line("manage", "remove east"), "", 1, "no contribution named");
    printed(&survey.line("manage", "remove SOUTH"), b"");
    survey.put("east", "x\n1\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn each_command_says_when_the_collection_expires() {
    let survey = Survey::new(PLAN).await;
    let renewed = notes(&survey.line("manage", "renew --days 2"), b"");
    let expiry = format!("expires at {}", sessions(&survey)[0]["expires"].as_str().unwrap());
    assert!(renewed.contains(&expiry), "{renewed}");
    for (command, rest) in [("put", "- --name a"), ("run", "--json"), ("get", "--json")] {
        assert!(notes(&survey.line(command, rest), b"x\n1\n").contains(&expiry), "{command}");
    }
    let made = notes(&format!("keygen {}2 {PLAN} --server {}", survey.name, survey.url), b"");
    assert!(made.contains(sessions(&survey)[1]["expires"].as_str().unwrap()), "{made}");
}

#[tokio::test(flavor = "multi_thread")]
async fn sessions_are_listed_and_closed() {
    let survey = Survey::new(PLAN).await;
    let id = sessions(&survey)[0]["id"].as_str().unwrap().to_owned();
    let line = |rest: &str| format!("--server {} sessions {rest}", survey.url);
    let table = printed(&line("list"), b"");
    assert!(table.lines().nth(1).unwrap().starts_with(&id), "{table}");
    assert_fails(&line("close 12"), "", 2, "32 hexadecimal digits");
    assert_fails(&line(&format!("close {id}")), "", 1, "--key");
    let close = line(&format!("close {id} --key {}.key", survey.name));
    printed(&close, b"");
    assert_fails(&close, "", 1, "no session");
}

#[test]
fn a_version_1_collection_warns_until_it_is_claimed() {
    let copy = tempfile::tempdir().unwrap();
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/stored/.");
    assert!(Command::new("cp").arg("-R").arg(stored).arg(copy.path()).status().unwrap().success());
    let run = |arguments| {
        let mut command = command(arguments);
        let output = command.current_dir(&copy).env("HEARTHD_STORE", "store").output().unwrap();
        (output.status.success(), String::from_utf8(output.stderr).unwrap())
    };
    let warns = || {
        let (succeeded, notes) = run("get survey.pub");
        assert!(succeeded, "{notes}");
        notes.contains("`hearth manage survey.pub claim`")
    };
    assert!(warns());
    assert!(run("manage survey.pub claim").0);
    assert!(!warns());
    std::fs::remove_file(copy.path().join("survey.key")).unwrap();
    let (succeeded, notes) = run("manage survey.pub close");
    assert!(!succeeded && notes.contains("owner"), "{notes}");
}
