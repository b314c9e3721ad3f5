//! Tokens and credentials.

use std::path::Path;
use std::time::Duration;

use futures_util::stream;
use hearth_client::{
    BigUint, LweParameters, PaillierParameters, Reason, Role, SecretKey, SessionId,
};
use hearth_proto::v1;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::{Code, Status};

use crate::{Running, as_owner, assert_refused, bgv_key, eventually, hearthd, in_session, table};

/// Returns the token, and its entry in the file.
pub fn new_token(tenant: &str) -> (String, String) {
    let printed = String::from_utf8(hearthd().arg("new-token").output().unwrap().stdout).unwrap();
    let (token, digest) = printed.trim().split_once('\n').unwrap();
    (token.into(), format!("[tenants.{tenant}]\ntokens = ['{digest}']\n"))
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// Sends an empty message, and ignores the answers.
struct Empty;

impl Codec for Empty {
    type Encode = ();
    type Decode = ();
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Empty {
    type Item = ();
    type Error = Status;

    fn encode(&mut self, (): (), _: &mut EncodeBuf<'_>) -> Result<(), Status> {
        Ok(())
    }
}

impl Decoder for Empty {
    type Item = ();
    type Error = Status;

    fn decode(&mut self, _: &mut DecodeBuf<'_>) -> Result<Option<()>, Status> {
        Ok(Some(()))
    }
}

/// The status with which a method starts to answer.
pub async fn probe(
    server: &Running,
    method: &str,
    token: &str,
    session: SessionId,
) -> (Code, String) {
    let (mut grpc, mut request) =
        (tonic::client::Grpc::new(server.channel().await), in_session(session, ()));
    if !token.is_empty() {
        request.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
    }
    grpc.ready().await.unwrap();
    let outcome = grpc
        .server_streaming(request, format!("/hearth.v1.Hearth/{method}").parse().unwrap(), Empty)
        .await;
    outcome.map_or_else(
        |status| (status.code(), status.message().replace(&format!("{:032x}", session.0), "ID")),
        |_| (Code::Ok, String::new()),
    )
}

#[tokio::test]
async fn every_rpc_with_every_kind_of_caller() {
    let (folder, [(own, first), (other, second)]) =
        (tempfile::tempdir().unwrap(), ["acme", "rival"].map(new_token));
    let file = folder.path().join("tokens.toml");
    std::fs::write(&file, first + &second).unwrap();
    let server = Running::with(&[("TOKENS_FILE", text(&file)), ("LOG", "debug")]);
    let session = server
        .builder()
        .token(&own)
        .connect()
        .await
        .unwrap()
        .create_session(&bgv_key())
        .await
        .unwrap();
    let (x, id) = (session.encrypt(&[37i64]).await.unwrap(), session.id());
    let (upload, compute) = (
        session.create_credential(Role::Upload).await.unwrap(),
        session.create_credential(Role::Compute).await.unwrap(),
    );

    let shared = "GetServerInfo DescribeSession Persist Commit Release";
    let computing = "Describe List Add Subtract Multiply Rotate Evaluate EvaluateStream Check MultiExp MatVec Retrieve";
    // Creation goes last, since it gives the rival a session of its own under that id.
    let mut methods = hearth_proto::method_names();
    methods.sort_by_key(|method| method == "CreateSession");
    for method in &methods {
        for token in [
            "",
            "hearth_guess",
            &upload.token[..upload.token.len() - 1],
            &upload.token.replace("acme", "rival"),
        ] {
            assert_eq!(
                probe(&server, method, token, id).await.0,
                Code::Unauthenticated,
                "{method}"
            );
        }
        if method != "Hash" {
            assert_eq!(
                probe(&server, method, &other, id).await,
                probe(&server, method, &other, SessionId(7)).await,
                "{method}"
            );
        }
        for (credential, allowed) in [(&upload, "Upload"), (&compute, computing)] {
            let is_allowed = shared.split(' ').chain(allowed.split(' ')).any(|name| name == method);
            let [own, foreign] = [
                probe(&server, method, &credential.token, id).await.0,
                probe(&server, method, &credential.token, SessionId(7)).await.0,
            ];
            assert_eq!(own == Code::PermissionDenied, !is_allowed, "{method}");
            assert_eq!(foreign, if is_allowed { Code::NotFound } else { own }, "{method}");
        }
    }
    assert_eq!(session.decrypt(&x).await.unwrap(), [37]);
    let log = server.log.lock();
    assert!(
        log.contains("refused")
            && [&own, &other, &upload.token, &compute.token]
                .iter()
                .all(|token| !log.contains(&token[token.len() - 40..token.len() - 1]))
    );
}

#[tokio::test]
async fn contributors_feed_one_key_until_they_are_revoked() {
    let (server, key) = (Running::with(&[]), bgv_key());
    let owner = server.client().await.create_session(&key).await.unwrap();
    let join = async |role| {
        let credential = owner.create_credential(role).await.unwrap();
        let client = server.builder().token(&credential.token).connect().await.unwrap();
        (credential.id, client.join_session(owner.id(), None).await.unwrap())
    };
    let ((revoked, first), (_, second), (_, analyst)) =
        (join(Role::Upload).await, join(Role::Upload).await, join(Role::Compute).await);
    let analyst = analyst.with_public_operands();
    let ciphertext = key
        .public_key()
        .unwrap()
        .encrypt(hearth_client::Plaintext::new(&[20i64]).with_range(100.0))
        .unwrap();
    let uploaded = first.upload(&ciphertext).await.unwrap();
    let ids =
        [first.persist(&uploaded).await.unwrap(), second.upload(&ciphertext).await.unwrap().keep()];
    assert_refused(second.persist(&uploaded).await, Reason::PermissionDenied, "made itself");
    // Each can release only its own.
    second.release(&ids[..1]).await.unwrap();
    analyst.release(&ids).await.unwrap();
    let total = analyst
        .evaluate(
            &analyst.open::<i64>(ids[0]).await.unwrap() + &analyst.open(ids[1]).await.unwrap(),
        )
        .await
        .unwrap();
    assert_refused(analyst.download(&total).await, Reason::PermissionDenied, "compute-only");
    let kept = analyst.persist(&total).await.unwrap();
    let total = owner.open::<i64>(kept).await.unwrap();
    assert_eq!(owner.decrypt(&total).await.unwrap(), [40]);
    let owners = owner.evaluate(&total + 1).await.unwrap();
    let foreign = analyst.open::<i64>(owners.id()).await.unwrap();
    assert_refused(analyst.persist(&foreign).await, Reason::PermissionDenied, "made itself");

    owner.revoke_credential(revoked).await.unwrap();
    assert_refused(first.upload(&ciphertext).await, Reason::Unauthenticated, "valid token");
    second.release(&ids[1..]).await.unwrap();
    assert_refused(owner.open::<i64>(ids[1]).await, Reason::UnknownHandle, "released");
}

#[tokio::test]
async fn a_faulty_file_admits_nobody_and_credentials_end_with_their_token() {
    let (folder, [(old, before), (new, after)]) =
        (tempfile::tempdir().unwrap(), ["acme", "acme"].map(new_token));
    let (file, staged) = (folder.path().join("tokens.toml"), folder.path().join("staged"));
    let replace = |text: String| {
        std::fs::write(&staged, text).and_then(|()| std::fs::rename(&staged, &file)).unwrap()
    };
    replace(before.clone());
    let server = Running::with(&[("TOKENS_FILE", text(&file))]);
    let session = server
        .builder()
        .token(&old)
        .connect()
        .await
        .unwrap()
        .create_keyless_session()
        .await
        .unwrap();

    let credential = session.create_credential(Role::Upload).await.unwrap();
    let guest = server.builder().token(credential.token).connect().await.unwrap();
    assert_eq!(session.credentials().await.unwrap()[0].id, credential.id);
    let visit = async || guest.join_session(session.id(), None).await;

    for fault in [
        Some(after.replace("']", "'")),
        Some(format!("[tenants.acme]\ntokens = '{new}'")),
        Some(String::new()),
        None,
    ] {
        fault.map_or_else(|| std::fs::remove_file(&file).unwrap(), replace);
        eventually(async || server.metric("hearth_tokens_file_faulty") == 1.0).await;
        assert_refused(session.renew(Duration::ZERO).await, Reason::Unauthenticated, "faulty");
        assert_refused(visit().await, Reason::Unauthenticated, "faulty");
        assert!(server.page("/health").contains("503") && server.page("/live").contains("200 OK"));

        replace(before.clone());
        eventually(async || server.metric("hearth_tokens_file_faulty") == 0.0).await;
        visit().await.unwrap();
    }
    server.await_log("admitting nobody").await;
    assert!(!server.log.lock().contains(&new));
    assert_eq!(server.metric(r#"hearth_tenant_sessions{tenant="acme"}"#), 1.0);

    replace(after + "sessions = 1");
    eventually(async || session.renew(Duration::ZERO).await.is_err()).await;
    assert_refused(visit().await, Reason::Unauthenticated, "valid token");
    let client = server.builder().token(&new).connect().await.unwrap();
    let rejoined = client.join_session_as_owner(session.id(), session.secret().clone()).await;
    assert_eq!(rejoined.unwrap().credentials().await.unwrap(), []);
    assert_refused(
        client.create_keyless_session().await,
        Reason::OutOfCapacity,
        "limit of 1 session;",
    );
}

#[tokio::test]
async fn poisoned_pools_never_show_in_a_reply() {
    const POISON: u8 = 0xa5;
    let server = Running::with(&[]);
    let (client, rpc) = (server.client().await, server.rpc().await);
    let poisoner = client.create_keyless_session().await.unwrap();
    // Eight buffers of every size that the arena keeps, up to 256 KiB.
    let sizes = (1..=16)
        .map(|step| step << 8)
        .chain((12..18).flat_map(|log| (17..=32).map(move |step| step << (log - 4))));
    for size in sizes.flat_map(|size: usize| [size; 8]) {
        rpc.clone()
            .register(in_session(
                poisoner.id(),
                stream::iter([table(size, vec![POISON; size], "")]),
            ))
            .await
            .unwrap();
    }
    poisoner.close().await.unwrap();

    let weak = [
        PaillierParameters::new(512).into(),
        LweParameters::new(10, 5).into(),
        bgv_key().parameters(),
    ];
    for key in weak.map(|parameters| SecretKey::generate_insecure(parameters).unwrap()) {
        let session = client.create_session(&key).await.unwrap();
        let x = session.encrypt(&[1i64, 2, 3]).await.unwrap();
        let result = session.evaluate(&x * 5 - &x + 1).await.unwrap();
        assert_eq!(session.decrypt(&result).await.unwrap(), [5, 9, 13]);
        let request = v1::DownloadRequest {
            handle: result.id().0.to_be_bytes().to_vec().into(),
            shrink: false,
        };
        let mut replies =
            rpc.clone().download(as_owner(&session, request)).await.unwrap().into_inner();
        while let Some(reply) = replies.message().await.unwrap() {
            assert!(!reply.data.array_windows().any(|bytes| *bytes == [POISON; 6]));
        }
        let numbers = |values: [u32; 3]| values.map(BigUint::from);
        let matrix = session
            .register_matrix(&[101], &[numbers([1, 2, 3]), numbers([4, 5, 6]), numbers([0, 0, 0])])
            .await
            .unwrap();
        assert_eq!(
            session.mat_vec(&matrix, &[numbers([1, 1, 20])]).await.unwrap(),
            [numbers([63, 28, 0])]
        );
        let bases = session.register_bases(&1009u32.into(), &numbers([2, 3, 5]), 8).await.unwrap();
        assert_eq!(
            session.multi_exp(&bases, &[numbers([3, 2, 1])]).await.unwrap(),
            [360u32.into()]
        );
    }
}
