//! What the first release stored. Every later one must open it whole, so it is never made again.

use std::path::{Path, PathBuf};

use hearth_client::planner::{Collection, Value};
use hearth_client::{BigUint, HandleId, Plaintext, PublicKey, Reason, SecretKey, SessionId};
use tempfile::TempDir;

use crate::store::{copy_of, serving, store_command};
use crate::{Running, assert_refused};

pub fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/stored").join(name)
}

pub fn read(name: &str) -> Vec<u8> {
    std::fs::read(stored(name)).unwrap()
}

pub fn key(name: &str) -> SecretKey {
    SecretKey::from_bytes(&read(&format!("{name}.key"))).unwrap()
}

fn serve() -> (Running, TempDir) {
    let copy = copy_of(&stored("store"));
    (serving(&copy, &[]), copy)
}

#[test]
fn every_file_passes_the_check() {
    let (status, report) = store_command(&copy_of(&stored("store")), &["check"]);
    assert_eq!((status, &*report), (Some(0), "nothing is damaged; open sessions: 7\n"));
}

#[tokio::test]
async fn vectors_and_keys() {
    let (server, _copy) = serve();
    let client = server.client().await;
    for (id, name) in [(1, "bgv"), (3, "bfv"), (4, "paillier")] {
        let session = client.join_session(SessionId(id), Some(&key(name))).await.unwrap();
        let x = session.open::<i64>(HandleId(1)).await.unwrap();
        assert_eq!(session.decrypt(&x).await.unwrap(), [3, -4], "{name}");
    }
    let session = client.join_session(SessionId(2), Some(&key("ckks"))).await.unwrap();
    let values = session.decrypt::<f64>(&session.open(HandleId(1)).await.unwrap()).await.unwrap();
    assert!((values[0] - 3.0).abs() + (values[1] + 4.0).abs() < 1e-3);

    // With no secret key, only the stored evaluation key can serve.
    let session = client.join_session(SessionId(1), None).await.unwrap();
    let x = session.open::<i64>(HandleId(1)).await.unwrap();
    let square = session.download(&session.evaluate(&x * &x).await.unwrap()).await.unwrap();
    assert_eq!(key("bgv").decrypt(&square).unwrap(), [9, 16]);

    let session = client.join_session(SessionId(4), Some(&key("paillier"))).await.unwrap();
    assert_eq!(
        session.decrypt::<i64>(&session.open(HandleId(2)).await.unwrap()).await.unwrap(),
        [-1]
    );
    let session = client.join_session(SessionId(5), None).await.unwrap();
    let x = session.download::<i64>(&session.open(HandleId(1)).await.unwrap()).await.unwrap();
    assert_eq!(x.description().length, 2);

    let public = PublicKey::from_bytes(&read("bfv.pub")).unwrap();
    let encrypted = public.encrypt(Plaintext::new(&[7i64]).with_range(10.0)).unwrap();
    assert_eq!(key("bfv").decrypt(&encrypted).unwrap(), [7]);
}

#[tokio::test]
async fn registered_objects() {
    let (server, _copy) = serve();
    let session = server.client().await.join_session(SessionId(6), None).await.unwrap();
    let big = |values: &[u32]| Vec::from_iter(values.iter().map(|&value| BigUint::from(value)));
    let bases = session.open_registered(HandleId(1)).await.unwrap();
    assert_eq!(session.multi_exp(&bases, &[big(&[2, 3])]).await.unwrap(), big(&[9 * 125]));

    let (table, key) = (session.open_registered(HandleId(2)).await.unwrap(), key("paillier"));
    let answer = session.retrieve(&key.query(&table, 1, 2).unwrap()).await.unwrap();
    assert_eq!(key.read_answer(&answer).unwrap(), b"second");

    let matrix = session.open_registered(HandleId(3)).await.unwrap();
    assert_eq!(session.mat_vec(&matrix, &[big(&[1, 2])]).await.unwrap(), [big(&[5, 11])]);
    let seeded = session.open_registered(HandleId(4)).await.unwrap();
    let again = session.register_seeded_matrix(&[65_521, 251], [2, 2], [7; 32]).await.unwrap();
    let vectors = [big(&[1, 2])];
    assert_eq!(
        session.mat_vec(&seeded, &vectors).await.unwrap(),
        session.mat_vec(&again, &vectors).await.unwrap()
    );
}

#[tokio::test]
async fn a_collection_with_its_run_and_its_credential() {
    let (server, _copy) = serve();
    let (owner, survey) =
        (server.client().await, Collection::from_bytes(&read("survey.pub")).unwrap().trust_owner());
    let values = async || {
        let (_, outcomes) = survey.get(&owner, &key("survey"), None).await.unwrap();
        Vec::from_iter(outcomes.into_iter().map(|outcome| outcome.value))
    };
    let rows = |texts: &[&str]| Value::Rows(texts.iter().map(|&text| Some(text.into())).collect());
    assert_eq!(values().await, [Value::Single("1.25".into()), rows(&["1.75", "-3"])]);

    let token = String::from_utf8(read("survey.token")).unwrap();
    let contributor = server.builder().token(token).connect().await.unwrap();
    let cells = [vec![Some(425)], vec![Some(0)]];
    assert_refused(survey.put(&contributor, "north", &cells).await, Reason::AlreadyExists, "north");
    survey.put(&contributor, "west", &cells).await.unwrap();
    survey.run(&owner, &survey.expressions(), &[]).await.unwrap();
    assert_eq!(values().await, [Value::Single("2".into()), rows(&["1.75", "-3", "2.125"])]);
}
