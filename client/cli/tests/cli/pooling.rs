//! Collections under one owner's key: rounds, weights and SQL queries.

use serde_json::{Value, json};

use crate::contributions::Survey;
use crate::{assert_fails, command, hearth, printed};

fn json_of(survey: &Survey, name: &str, rest: &str) -> Value {
    serde_json::from_str(&printed(&survey.line(name, &format!("--json{rest}")), b"")).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn names_that_differ_only_in_case_never_share_a_column_unnoticed() {
    let survey = Survey::new("sum(T-t) --column T:0:999 --column t:0:999 --rows 3").await;
    assert_fails(&survey.line("put", "- --name a"), "t,other\n3,1", 1, "each need a column");
    let survey = Survey::new("SELECT\tsum(T),sum(t)\tFROM\tx").await;
    assert_fails(&survey.line("put", "- --name a"), "T,t\n300,3", 1, "one letter case or another");
    printed(&survey.line("put", "- --name a"), b"t\n3");
}

#[tokio::test(flavor = "multi_thread")]
async fn rounds_never_mix_and_each_has_the_keys_limits() {
    let survey = Survey::new("sum(x) --column x:0:999 --rows 3 --contributors 2").await;
    let put = |name: &str, round: u32| {
        survey.line("put", &format!("- --name {name} --iteration {round}"))
    };
    for (name, round, table) in
        [("a", 0, "x\n1"), ("a", 1, "x\n20"), ("b", 1, "x\n300"), ("b", 10, "x\n4\n5")]
    {
        printed(&put(name, round), table.as_bytes());
    }
    assert_fails(&put("A", 1), "x\n7", 1, "has contributed already");
    assert_fails(&put("c", 1), "x\n7", 1, "its limit of 2 contributors");
    assert_fails(&put("c", 10), "x\n7\n8", 1, "room for 1 more of its 3 rows");
    assert_fails(
        &survey.line("run", "--iteration 2"),
        "",
        1,
        "no contributions to run on in round 2",
    );
    printed(&survey.line("manage", "remove B --iteration 1"), b"");
    printed(&put("c", 1), b"x\n600");

    let rounds = [(" --iteration 1", "620"), ("", "1"), (" --iteration 10", "9")];
    for (round, _) in rounds {
        assert_fails(&survey.line("get", &format!("--json{round}")), "", 1, "nothing has been run");
        json_of(&survey, "run", round);
    }
    for (round, sum) in rounds {
        assert_eq!(json_of(&survey, "get", round)["results"][0]["value"], sum);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_mean_is_weighted() {
    let terms = "w w-mean(w) --column w:1:10 --rows 2 --combine mean --contributors 3";
    let survey = Survey::new(&format!("{terms} --largest-weight 1000")).await;
    survey.put("a --weight 1000", "w\n10\n-10");
    survey.put("b --weight 249", "w\n-0.5\n4");
    survey.put("c", "w\n2\n1");
    let put = survey.line("put", "- --name d --weight");
    assert_fails(&format!("{put} 1001"), "w\n1\n1", 1, "allows from 1 to 1000");
    assert_fails(&format!("{put} 0"), "", 2, "--weight");
    assert_fails(&format!("{put} 1"), "w\n10.1\n1", 1, "range of ±10");
    assert_eq!(
        json_of(&survey, "run", "")["contributions"][1],
        json!({"name": "b", "rows": 2, "weight": 249})
    );
    // (10000 − 124.5 + 2) / 1250, and (−10000 + 996 + 1) / 1250.
    let table = printed(&survey.line("get", "--csv"), b"");
    assert_eq!(table, "w,w-mean(w)\n7.902,7.5522\n-7.2024,-7.5522\n");
    assert_fails(
        "keygen x w --column w:1:1 --rows 1 --largest-weight 2 --explain",
        "",
        1,
        "their mean",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn contributors_total_their_own_rows_for_a_query() {
    let mut survey = Survey::new("x --column x:0:1 --rows 1").await;
    let sample = format!("{}.csv", survey.name);
    let north = "team,pay,age\nred,100.50,31\nblue,70,17\nred,,44\n";
    std::fs::write(&sample, north).unwrap();
    survey.name += "-sql";
    let query = "SELECT team, count(*) AS n, avg(pay) AS mean, max(age) AS oldest FROM t \
                 WHERE age > 18 GROUP BY team ORDER BY team";
    let keygen =
        format!("--server {} keygen {} --like {sample} --bucket age:10", survey.url, survey.name);
    let made =
        command(&keygen).args([query, "--category", "team:red,blue,=green"]).output().unwrap();
    assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));

    let explained = hearth(&format!("put {}.pub --explain", survey.name), b"");
    let put = hearth(&survey.line("put", "- --name north"), north.as_bytes());
    for output in [explained, put] {
        let notes = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success() && notes.contains("the sum of \"pay\""), "{notes}");
    }
    survey.put("south", "Age;Team;Pay\n58;red;-0,25\n20;=green;8\n");
    assert_fails(&survey.line("put", "- --name west"), "team,pay,age\npink,1,30", 1, "pink");
    assert_fails(&survey.line("put", "- --name west --weight 2"), north, 1, "no --weight");
    assert_fails(&survey.line("run", "sum(pay)"), "", 1, "only the totals of the key's query");

    assert_eq!(
        json_of(&survey, "run", "")["contributions"],
        json!([{"name": "north"}, {"name": "south"}])
    );
    let rows = json!([["=green", "1", "8", "20"], ["red", "3", "50.125", "50"]]);
    let answer = json_of(&survey, "get", "");
    assert_eq!(answer["columns"], json!(["team", "n", "mean", "oldest"]));
    assert_eq!(answer["rows"], rows);
    assert!(answer["notes"].to_string().contains("answer by bucket"));
    let got = hearth(&survey.line("get", "--csv"), b"");
    assert_eq!(got.stdout, b"team,n,mean,oldest\n'=green,1,8,20\nred,3,50.125,50\n");
    assert!(String::from_utf8_lossy(&got.stderr).contains("answer by bucket"));
}

#[tokio::test(flavor = "multi_thread")]
async fn flags_for_another_kind_of_key_are_refused() {
    assert_fails("keygen x sum(x) --rows 1", "", 2, "expressions need --rows, and --column");
    assert_fails("keygen x x --column x:0:1 --rows 1 --bucket x:1", "", 2, "for a SQL query");
    let survey = Survey::new("x --column x:0:1 --rows 1").await;
    assert_fails(&survey.line("put", "-"), "x\n1", 2, "--name WHO");
    for (name, rest) in
        [("join", "--as a"), ("approve", "--as a"), ("run", "--quorum a"), ("get", "--as a")]
    {
        assert_fails(&survey.line(name, rest), "", 1, "has one owner");
    }
}
