//! What the chart deploys, less Kubernetes: replicas with its settings, behind HAProxy with its
//! configuration, on one bucket.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hearth_client::{Client, ClientBuilder, Session};
use hearth_proto::v1;
use hearth_proto::v1::hearth_client::HearthClient;
use tonic::Request;
use tonic::transport::{Certificate, Channel, ClientTlsConfig};

use crate::certificates::write_secret;
use crate::eventually;
use crate::minio::{Minio, credentials};
use crate::names::Names;
use crate::site::{Hearthd, Process, Site, get, tool};

pub const TENANT: &str = "tester";
const PROXY_HOST: u8 = 2;
const FIRST_REPLICA_HOST: u8 = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Setup {
    /// As in production, with TLS on both sides of the proxy.
    Hashed,
    /// Without TLS, and with each call going to the next replica.
    Alternating,
}

pub struct Cluster {
    pub replicas: BTreeMap<u8, Hearthd>,
    pub minio: Minio,
    pub url: String,
    pub token: String,
    /// The certificate that clients trust, if there is TLS.
    pub authority: Option<String>,
    _proxy: Process,
    names: Names,
    variables: Vec<(String, String)>,
    pub site: Site,
}

/// The lines of one of the chart's ConfigMaps or Secrets, with its paths moved into the site.
fn render(site: &Site, template: &str, values: &str) -> Vec<String> {
    let mut helm = tool("helm");
    helm.args(["template", "hearth", concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/helm")]);
    helm.args(["--namespace", "test", "--show-only", template, "--set", values]);
    let output = helm.env("HOME", site.folder.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout).unwrap();
    let text = text.replace("/etc/hearth", site.folder.path().to_str().unwrap());
    let data = text.split_once("\ndata:\n").unwrap().1.lines();
    data.map(|line| line.trim().to_owned()).filter(|line| !line.is_empty()).collect()
}

/// Mounts the Secret that the chart makes, as the replicas and the proxy have it.
fn write_internal_secret(site: &Site, values: &str) {
    for line in render(site, "templates/internal-tls.yaml", values) {
        let (name, encoded) = line.split_once(": ").unwrap();
        let pem = String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap();
        site.write(&format!("internal/{name}"), &pem);
    }
    std::fs::copy(site.path("internal/tls.key"), site.path("internal/tls.crt.key")).unwrap();
}

async fn start_proxy(site: &Site, setup: Setup, values: &str, names: &Names) -> Process {
    let address = site.address(PROXY_HOST);
    let mut text = render(site, "templates/proxy-settings.yaml", values)[1..].join("\n") + "\n";
    let mut replace = |old, new: &str| {
        assert!(text.contains(old), "{old}");
        text = text.replace(old, new);
    };
    replace("bind :::", &format!("bind {address}:"));
    replace(" v4v6", "");
    replace("parse-resolv-conf", &format!("nameserver test {}", names.address));
    if setup == Setup::Alternating {
        replace("balance hdr(hearth-session)", "balance roundrobin");
    }
    let file = site.write("haproxy.cfg", &text);
    // -dW makes a warning fatal.
    let mut proxy = site.spawn("haproxy", tool("haproxy").args(["-db", "-dW", "-f"]).arg(file));
    eventually("the proxy is ready", async || {
        assert!(proxy.is_running());
        get(address, 8404, "/health").is_some()
    })
    .await;
    proxy
}

impl Cluster {
    pub async fn start(setup: Setup, replicas: u8) -> Self {
        let (site, (token, entry)) = (Site::new(), hearth_server::new_token());
        let (minio, address) = (Minio::start(&site).await, site.address(PROXY_HOST));
        site.write("tokens/tokens.toml", &format!("tenants.{TENANT}.tokens = [\"{entry}\"]"));
        let mut values = format!(
            "image.repository=hearth,gpu.enabled=false,maxReplicas=5,auth.tokensSecret=tokens,\
             settings.allow_insecure=true,s3.bucket=bucket,s3.endpoint=http://{}:9000",
            minio.address
        );
        let authority = (setup == Setup::Hashed).then(|| {
            values += ",tls.secret=tls";
            write_secret(&site, address);
            write_internal_secret(&site, &values);
            std::fs::read_to_string(site.path("tls/ca.crt")).unwrap()
        });
        values += &format!(",tls.allowPlaintext={}", authority.is_none());
        let variable = |line: String| {
            let (name, value) = line.split_once(": ").unwrap();
            (name.to_owned(), serde_json::from_str(value).unwrap())
        };
        let settings = render(&site, "templates/settings.yaml", &values);
        let names = Names::start(address).await;
        let mut cluster = Self {
            replicas: BTreeMap::new(),
            url: format!(
                "{}://{address}:50051",
                if authority.is_some() { "https" } else { "http" }
            ),
            _proxy: start_proxy(&site, setup, &values, &names).await,
            variables: settings.into_iter().map(variable).chain(credentials()).collect(),
            minio,
            token,
            authority,
            names,
            site,
        };
        for ordinal in 0..replicas {
            cluster.add(ordinal).await;
        }
        cluster
    }

    /// Starts a replica, and waits until the proxy sends it calls.
    pub async fn add(&mut self, ordinal: u8) {
        let replica = self.site.hearthd(FIRST_REPLICA_HOST + ordinal, &self.variables).await;
        let name = format!("hearth-{ordinal}.hearth-replicas.test.svc.cluster.local");
        self.names.table.lock().insert(name, replica.address);
        let mut rpc = self.rpc().await;
        eventually("the proxy uses the new replica", async || {
            // It names no session, so it goes to any replica, and is refused there.
            let _ = rpc.list(v1::ListRequest::default()).await;
            replica.calls("List") > 0.0
        })
        .await;
        self.replicas.insert(ordinal, replica);
    }

    pub fn builder(&self) -> ClientBuilder {
        let builder = Client::builder(&self.url).token(&self.token);
        self.authority.iter().fold(builder, ClientBuilder::ca_certificate)
    }

    /// A client that shows every failure, since it does not retry.
    pub async fn impatient_client(&self, token: &str) -> Client {
        self.builder().token(token).retry_for(Duration::ZERO).connect().await.unwrap()
    }

    pub async fn rpc(&self) -> HearthClient<Channel> {
        let mut endpoint = Channel::from_shared(self.url.clone()).unwrap();
        if let Some(pem) = &self.authority {
            let tls = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem));
            endpoint = endpoint.tls_config(tls).unwrap();
        }
        HearthClient::new(endpoint.connect().await.unwrap())
    }

    pub fn request<T>(&self, session: &Session, message: T) -> Request<T> {
        let mut request = Request::new(message);
        let headers = request.metadata_mut();
        headers.insert("hearth-session", session.id().to_string().parse().unwrap());
        headers.insert("hearth-secret", session.secret().reveal().parse().unwrap());
        headers.insert("authorization", format!("Bearer {}", self.token).parse().unwrap());
        request
    }

    /// One figure for each replica.
    pub fn each(&self, figure: impl Fn(&Hearthd) -> f64) -> Vec<f64> {
        self.replicas.values().map(figure).collect()
    }
}
