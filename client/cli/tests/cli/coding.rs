//! `hearth code`, and `hearth hash --check`.

use std::fs;
use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};

use hearth_client::{BigUint, HashParameters};
use hearth_schemes::hash::Group;
use hearth_server::{Config, DeviceChoice, MetricsAddress, Server};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::reading::saved_on_windows;
use super::{assert_fails, hearth, printed};

const SMALL: &str = "--bits 512 --words 2 --allow-insecure";

fn group() -> Group {
    Group::derive(&HashParameters { bits: 512, words: 2, ..Default::default() }, || true).unwrap()
}

/// A folder with a file named `original` and its manifest.
struct Scene(tempfile::TempDir);

impl Scene {
    fn new(data: &[u8]) -> Self {
        let scene = Self(tempfile::tempdir().unwrap());
        fs::write(scene.path("original"), data).unwrap();
        fs::write(scene.path("manifest"), printed(&format!("hash - --check {SMALL}"), data))
            .unwrap();
        scene
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// `@` stands for the folder.
    fn command(&self, words: &str) -> String {
        format!("code {words} --manifest @/manifest --allow-insecure")
            .replace('@', self.0.path().to_str().unwrap())
    }

    fn run(&self, words: &str) {
        assert_eq!(printed(&self.command(words), b""), "");
    }

    fn files(&self, folder: &str) -> Vec<PathBuf> {
        let mut files: Vec<_> =
            self.path(folder).read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
        files.sort();
        files
    }

    #[track_caller]
    fn assert_named(&self, folder: &str, expected: &[PathBuf]) {
        let output = hearth(&self.command(&format!("verify @/{folder}")), b"");
        let names: Vec<_> =
            expected.iter().map(|path| path.file_name().unwrap().to_str().unwrap()).collect();
        assert_eq!(String::from_utf8(output.stdout).unwrap().lines().collect::<Vec<_>>(), names);
        assert_eq!(output.status.code(), Some(i32::from(!expected.is_empty())));
    }
}

/// Changes a block's last word as a polluter would, with a checksum to match.
fn forge(path: &Path, change: impl FnOnce(BigUint) -> BigUint) {
    let mut bytes = fs::read(path).unwrap();
    bytes.truncate(bytes.len() - 32);
    let word = change(BigUint::from_bytes_be(&bytes.split_off(bytes.len() - 33))).to_bytes_be();
    bytes.extend(std::iter::repeat_n(0, 33 - word.len()).chain(word));
    bytes.extend(Sha256::digest(&bytes));
    fs::write(path, bytes).unwrap();
}

#[test]
fn a_file_survives_two_relays_with_a_tenth_of_its_blocks_polluted() {
    let data: Vec<u8> = rand::random_iter().take(150 * 64 - 11).collect();
    let (scene, q) = (Scene::new(&data), group().q);
    let hops = [
        ("encode @/original", "first"),
        ("recode @/first", "second"),
        ("recode @/second", "third"),
    ];
    for (command, folder) in hops {
        scene.run(&format!("{command} --count 150 --out @/{folder}"));
        scene.assert_named(folder, &[]);
        let polluted: Vec<_> = scene.files(folder).into_iter().step_by(10).collect();
        assert_eq!(polluted.len(), 30);
        for (index, path) in polluted.iter().enumerate() {
            forge(path, |word| if index % 5 == 0 { word + &q } else { (word + 1u8) % &q });
        }
        scene.assert_named(folder, &polluted);
    }
    scene.run("decode @/third --out @/rebuilt");
    assert!(fs::read(scene.path("rebuilt")).unwrap() == data);
}

#[test]
fn unreadable_files_are_named_and_too_few_blocks_lose_nothing() {
    let scene = Scene::new(&[7; 300]);
    scene.run("encode @/original --count 7 --out @/blocks");
    let files = scene.files("blocks");
    let spoilers: [fn(&mut Vec<u8>); 4] =
        [Vec::clear, |bytes| bytes[11] = 2, |bytes| bytes[19] = 1, |bytes| bytes[90] ^= 1];
    for (path, spoil) in files.iter().zip(spoilers) {
        let mut bytes = fs::read(path).unwrap();
        spoil(&mut bytes);
        fs::write(path, bytes).unwrap();
    }
    scene.assert_named("blocks", &files[..4]);
    for phrase in ["format version 2", "no generation 1", "checksum", "2 more independent blocks"] {
        assert_fails(&scene.command("decode @/blocks --out @/original"), "", 1, phrase);
    }
    assert_eq!(fs::read(scene.path("original")).unwrap(), [7; 300]);
}

#[test]
fn a_wrong_file_or_manifest_is_caught() {
    let scene = Scene::new(&[7; 300]);
    scene.run("encode @/original --count 5 --out @/blocks");
    fs::write(scene.path("other"), [8; 300]).unwrap();
    assert_fails(
        &scene.command("encode @/other --count 1 --out @/blocks"),
        "",
        1,
        "differs from the manifest's file",
    );

    let manifest: Value =
        serde_json::from_slice(&fs::read(scene.path("manifest")).unwrap()).unwrap();
    let negated = format!("{:#x}", group().p - hash_at(&manifest, 3));
    let changes = [
        ("/hashes/3", negated.into(), "hash 3 is not in the group"),
        ("/length", 299.into(), "longer than"),
        ("/length", 64.into(), "5 hashes"),
    ];
    for (pointer, value, phrase) in changes {
        let mut changed = manifest.clone();
        *changed.pointer_mut(pointer).unwrap() = value;
        fs::write(scene.path("manifest"), changed.to_string()).unwrap();
        assert_fails(&scene.command("decode @/blocks --out @/rebuilt"), "", 1, phrase);
    }
}

#[test]
fn an_empty_file_needs_no_blocks() {
    let scene = Scene::new(b"");
    scene.run("encode @/original --count 3 --out @/blocks");
    scene.run("decode @/blocks --out @/rebuilt");
    assert_eq!(fs::read(scene.path("rebuilt")).unwrap(), b"");
}

#[test]
fn blocks_in_format_version_1_still_decode() {
    let (scene, stored) =
        (Scene::new(b""), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored"));
    fs::copy(stored.join("manifest.json"), scene.path("manifest")).unwrap();
    std::os::unix::fs::symlink(stored.join("blocks"), scene.path("blocks")).unwrap();
    scene.run("decode @/blocks --out @/rebuilt");
    assert_eq!(
        fs::read_to_string(scene.path("rebuilt")).unwrap(),
        "Every later release must decode this from the blocks beside its manifest.\n"
    );
}

fn hash_at(manifest: &Value, index: usize) -> BigUint {
    BigUint::parse_bytes(&manifest["hashes"][index].as_str().unwrap().as_bytes()[2..], 16).unwrap()
}

/// Relays one connection to `server`, and replaces one hash with another in what comes back.
fn lying_proxy(server: SocketAddr, [right, wrong]: [Vec<u8>; 2]) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        let (client, server) = (listener.accept().unwrap().0, TcpStream::connect(server).unwrap());
        std::thread::scope(|scope| {
            scope.spawn(|| {
                (std::io::copy(&mut &client, &mut &server), server.shutdown(Shutdown::Both))
            });
            let mut buffer = vec![0; 1 << 16];
            while let Ok(count @ 1..) = (&server).read(&mut buffer) {
                if let Some(start) =
                    buffer[..count].windows(right.len()).position(|bytes| bytes == right)
                {
                    buffer[start..][..wrong.len()].copy_from_slice(&wrong);
                }
                let _ = (&client).write_all(&buffer[..count]);
            }
        });
    });
    address
}

#[test]
fn check_catches_a_server_that_returns_one_wrong_hash() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let (listen, metrics_listen) = ("127.0.0.1:0".parse().unwrap(), MetricsAddress(None));
    let config = Config {
        listen,
        metrics_listen,
        device: DeviceChoice::Cpu,
        allow_insecure: true,
        ..Config::default()
    };
    let server = runtime.block_on(Server::start(&config)).unwrap();
    let data: Vec<u8> = (0..=255).collect();
    let honest = printed(&format!("hash - {SMALL}"), &data);
    let padded = |index| {
        hash_at(&serde_json::from_str(&honest).unwrap(), index) + (BigUint::from(1u8) << 512u32)
    };
    let through_proxy = |flag| {
        let proxy = lying_proxy(
            server.address(),
            [2, 1].map(|index| padded(index).to_bytes_be()[1..].to_vec()),
        );
        hearth(&format!("hash - {SMALL} --server {proxy}{flag}"), &data)
    };

    let unchecked = through_proxy("");
    assert!(unchecked.status.success() && unchecked.stdout != honest.as_bytes());
    let checked = through_proxy(" --check");
    assert!(
        checked.status.code() == Some(1)
            && String::from_utf8_lossy(&checked.stderr).contains("at least one wrong hash")
    );
    assert!(serde_json::from_slice::<Value>(&checked.stdout).is_err());
}

#[test]
fn a_manifest_that_windows_saved_is_read() {
    let scene = Scene::new(&[7; 300]);
    scene.run("encode @/original --count 7 --out @/blocks");
    for bytes in saved_on_windows(&fs::read_to_string(scene.path("manifest")).unwrap()) {
        fs::write(scene.path("manifest"), bytes).unwrap();
        scene.run("decode @/blocks --out @/rebuilt");
        assert_eq!(fs::read(scene.path("rebuilt")).unwrap(), [7; 300]);
        fs::remove_file(scene.path("rebuilt")).unwrap();
    }
}
