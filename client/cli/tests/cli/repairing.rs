//! Collections in the default store, and following the advice when that is damaged.

use std::path::{Path, PathBuf};

use hearth_proto::stored::{ObjectKind, Record, unseal};
use tempfile::TempDir;

use crate::command;

/// A folder with the files of a collection, and with the default store.
struct Home(TempDir);

impl Home {
    /// A collection of 2 from `a` and 3 from `b`, which has been run.
    fn new() -> Self {
        let home = Self(tempfile::tempdir().unwrap());
        home.succeed("keygen pay sum(x*x) --column x:0:9 --rows 2 --scheme bgv");
        for (name, value) in [("a", 2), ("b", 3)] {
            std::fs::write(home.0.path().join(name), format!("x\n{value}\n")).unwrap();
            home.succeed(&format!("put pay.pub {name} --name {name}"));
        }
        home.assert_runs();
        home
    }

    /// Whether the command succeeds, and all that it prints.
    fn run(&self, arguments: &str) -> (bool, String) {
        let mut command = command(arguments);
        command.current_dir(&self.0).env_remove("HEARTHD_STORE");
        let output = command.env("XDG_STATE_HOME", self.0.path()).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        (output.status.success(), text)
    }

    #[track_caller]
    fn succeed(&self, arguments: &str) -> String {
        let (succeeded, text) = self.run(arguments);
        assert!(succeeded, "{arguments}: {text}");
        text
    }

    #[track_caller]
    fn assert_runs(&self) {
        self.succeed("run pay.pub");
        assert!(self.succeed("get pay.pub").starts_with("sum(x*x) = 13\n"));
    }

    /// The `hearth manage` command that the refusal of `arguments` names.
    #[track_caller]
    fn advice(&self, arguments: &str) -> String {
        let (succeeded, text) = self.run(arguments);
        let advice = text.split_once("`hearth manage NAME.pub ").filter(|_| !succeeded);
        let action = advice.ok_or(&text).unwrap().1.split('`').next().unwrap();
        format!("manage pay.pub {}", action.replace('"', ""))
    }

    fn records(&self) -> PathBuf {
        let mut sessions = self.0.path().join("hearth/anonymous").read_dir().unwrap();
        sessions.next().unwrap().unwrap().path().join("records")
    }

    /// The record of a bundle whose name starts with `prefix`, and that of its first member.
    fn records_of(&self, prefix: &str) -> [PathBuf; 2] {
        let pair = |path: PathBuf| match read_record(&path).form {
            Some(ObjectKind::Bundle(bundle)) if bundle.name.starts_with(prefix) => {
                let handle = hearth_proto::decode_handle(&bundle.handles[0]).unwrap();
                Some([path, self.records().join(format!("object-{handle:032x}"))])
            }
            _ => None,
        };
        self.records().read_dir().unwrap().find_map(|entry| pair(entry.unwrap().path())).unwrap()
    }
}

fn read_record(path: &Path) -> Record {
    unseal(&std::fs::read(path).unwrap()).unwrap()
}

fn data_of(record: &Path) -> PathBuf {
    let name = hearth_proto::decode_handle(&read_record(record).data.unwrap().name).unwrap();
    record.parent().unwrap().with_file_name("data").join(format!("{name:032x}"))
}

fn damage(path: &Path) {
    std::fs::write(path, "damaged").unwrap();
}

#[test]
fn a_damaged_contribution_is_removed_and_put_again() {
    let home = Home::new();
    let files: [fn([PathBuf; 2]) -> PathBuf; 3] =
        [|[_, vector]| data_of(&vector), |[_, vector]| vector, |[bundle, _]| bundle];
    for (file, is_named) in files.into_iter().zip([true, true, false]) {
        damage(&file(home.records_of("contribution/b")));
        assert_eq!(home.advice("run pay.pub") == "manage pay.pub remove b", is_named);
        home.succeed("manage pay.pub remove b");
        home.succeed("put pay.pub b --name b");
        home.assert_runs();
    }
}

#[test]
fn a_damaged_run_is_released_and_run_again() {
    for index in 0..2 {
        let home = Home::new();
        let record = &home.records_of("run/")[index];
        damage(record);
        let name = record.file_name().unwrap().to_str().unwrap();
        let release = home.advice("get pay.pub").replace("release ", "release object-");
        assert_eq!(release, format!("manage pay.pub release {name}"));
        assert!(home.succeed(&release).contains("a contribution or a run may be gone"));
        home.assert_runs();
    }
}

#[test]
fn a_damaged_key_is_replaced() {
    let home = Home::new();
    let record = home.records().join("key-relinearization");
    for file in [data_of(&record), record] {
        damage(&file);
        assert!(home.succeed(&home.advice("run pay.pub")).contains("replaced: 1."));
        home.assert_runs();
    }
}

#[test]
fn once_there_are_tokens_the_public_file_alone_commits_nothing() {
    let home = Home::new();
    home.succeed("manage pay.pub grant put");
    home.assert_runs();
    home.succeed("manage pay.pub remove b");
    std::fs::copy(home.0.path().join("pay.pub"), home.0.path().join("copy.pub")).unwrap();
    for arguments in ["run copy.pub", "put copy.pub a --name b --trust-owner"] {
        let (succeeded, text) = home.run(arguments);
        assert!(!succeeded && text.contains("--token"), "{text}");
    }
    home.succeed("put pay.pub b --name b");
    home.assert_runs();
}
