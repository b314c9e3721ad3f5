//! Files that are missing from the store, as after a restore that is half finished.

use std::path::Path;

use hearth_client::Reason;
use hearth_proto::v1;
use tempfile::TempDir;

use crate::damage::Survey;
use crate::store::{copy_of, files_below, serving, store_command};
use crate::{assert_refused, close, contribute, eventually, in_session};

#[track_caller]
fn assert_check_names(store: &TempDir, phrase: &str) {
    let (status, report) = store_command(store, &["check"]);
    assert!(status == Some(1) && report.contains(phrase), "{report}");
}

#[tokio::test]
async fn data_outlasts_the_absence_of_its_records() {
    let survey = Survey::new().await;
    let folder = survey.folder(&survey.store);
    let away = tempfile::tempdir().unwrap();
    std::fs::rename(folder.join("records"), away.path().join("records")).unwrap();
    let data = files_below(&folder.join("data"));
    assert_check_names(&survey.store, "records: its stored copy is missing");
    assert_check_names(&survey.store, "no record names it");

    let server = serving(&survey.store, &[]);
    eventually(async || server.metric("hearth_store_damage_total") >= data.len() as f64).await;
    for outcome in survey.answers(&server).await {
        assert_refused(outcome, Reason::DataLoss, "records");
    }
    assert_eq!(files_below(&folder.join("data")), data);

    std::fs::rename(away.path().join("records"), folder.join("records")).unwrap();
    assert_eq!(survey.answers(&server).await.map(Result::unwrap), ["400", "400"]);
    assert_eq!(store_command(&survey.store, &["check"]).0, Some(0));
}

#[tokio::test]
async fn a_session_without_its_terms_is_lost_and_is_given_to_nobody() {
    let survey = Survey::new().await;
    let id = survey.collection.session_id();
    for missing in [&["terms"][..], &["terms", "expiry"]] {
        let copy = copy_of(survey.store.path());
        missing
            .iter()
            .try_for_each(|name| std::fs::remove_file(survey.folder(&copy).join(name)))
            .unwrap();
        assert_check_names(&copy, "terms: its stored copy is missing");
        let server = serving(&copy, &[]);
        for outcome in survey.answers(&server).await {
            assert_refused(outcome, Reason::DataLoss, "terms");
        }
        let request = in_session(id, v1::CreateSessionRequest::default());
        let status = server.rpc().await.create_session(request).await.unwrap_err();
        assert_eq!(status.code(), tonic::Code::DataLoss, "{status:?}");
        close(&server, id, &survey.key).await;
        assert_eq!(store_command(&copy, &["check"]).0, Some(0));
    }
}

#[tokio::test]
async fn a_missing_member_is_lost_until_its_contribution_is_replaced() {
    let survey = Survey::new().await;
    let (_, member) = survey.records_of("contribution/c");
    std::fs::remove_file(&member).unwrap();
    let name = Path::file_name(&member).unwrap().to_str().unwrap();
    assert_check_names(&survey.store, &format!("{name}: its stored copy is missing"));

    let server = serving(&survey.store, &[]);
    let [latest, fresh] = survey.answers(&server).await;
    assert_eq!(latest.unwrap(), "400");
    assert_refused(fresh, Reason::DataLoss, r#"remove "c""#);
    let client = server.client().await;
    survey.collection.remove(&client, Some(&survey.key), "c").await.unwrap();
    contribute(&survey.collection, &client, "c", 600).await.unwrap();
    let [_, fresh] = survey.answers(&server).await;
    assert_eq!(fresh.unwrap(), "300");
}
