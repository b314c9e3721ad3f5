//! What a store in a local directory needs beyond the interface of a bucket. All of it blocks.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::PROBE;

/// Every server that uses the directory holds a shared lock on this file.
const LOCK: &str = "hearth.lock";

/// How often a directory is emptied while a server goes on writing to it.
const REMOVAL_ATTEMPTS: usize = 16;

pub(super) struct Folder {
    root: PathBuf,
    lock: OnceLock<File>,
}

/// Creates the directory, for this user alone, unless it exists.
pub(super) fn create(root: &str) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(root)
}

fn ignore_absence<T: Default>(outcome: io::Result<T>) -> io::Result<T> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(T::default()),
        outcome => outcome,
    }
}

/// The names of all that a directory holds, partial files included.
pub(super) fn entries(directory: &Path) -> io::Result<Vec<String>> {
    let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into());
    ignore_absence(directory.read_dir().and_then(|entries| entries.map(name).collect()))
}

/// `object_store` writes a file as `NAME#NUMBER`, and renames it when it is whole.
pub(super) fn is_partial(name: &str) -> bool {
    name.contains('#')
}

/// Deletes a file, or a directory with all that it holds.
pub(super) fn remove(path: &Path) -> io::Result<()> {
    let attempt = || if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    for _ in 1..REMOVAL_ATTEMPTS {
        match attempt() {
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {}
            outcome => return ignore_absence(outcome),
        }
    }
    ignore_absence(attempt())
}

/// Creates an empty file, with its directory, and does not wait for the disk.
pub(super) fn touch(file: &Path) -> io::Result<()> {
    match (File::create(file), file.parent()) {
        (Err(error), Some(directory)) if error.kind() == ErrorKind::NotFound => {
            fs::create_dir_all(directory)?;
            File::create(file).map(drop)
        }
        (outcome, _) => outcome.map(drop),
    }
}

/// Deletes the empty directories in `directory`, and then itself if nothing is left.
pub(super) fn prune(directory: &Path) -> io::Result<()> {
    for name in entries(directory)? {
        let _ = fs::remove_dir(directory.join(name));
    }
    let _ = fs::remove_dir(directory);
    Ok(())
}

impl Folder {
    pub fn new(root: &str) -> io::Result<Self> {
        Ok(Self { root: fs::canonicalize(root)?, lock: OnceLock::new() })
    }

    pub fn path(&self, file: &object_store::path::Path) -> PathBuf {
        self.root.join(file.as_ref())
    }

    /// Takes the exclusive lock if no other server is using the directory, and says whether it did.
    pub fn try_lock_alone(&self) -> io::Result<bool> {
        let file =
            File::options().read(true).append(true).create(true).open(self.root.join(LOCK))?;
        Ok(self.lock.get_or_init(|| file).try_lock().is_ok())
    }

    /// Changes to the shared lock, which waits for any server that has the exclusive one.
    pub fn share_lock(&self) {
        // Where the file system has no locks, no server ever believes that it is alone.
        let _ = self.lock.get().map(File::lock_shared);
    }

    /// What is missing, if the directory may have been deleted or unmounted. A write would quietly
    /// make a new one.
    pub fn absence(&self) -> Option<&'static str> {
        if self.lock.get().is_none() || !matches!(self.root.join(LOCK).try_exists(), Ok(false)) {
            return None;
        }
        Some(match self.root.exists() {
            true => {
                "its directory has no hearth.lock; mount it again, or restart the server if that \
                 file was deleted"
            }
            false => "its directory has vanished",
        })
    }

    /// Succeeds if files can be written, or could be if there were room.
    pub fn check_writable(&self) -> io::Result<()> {
        let probe = self.root.join(PROBE);
        match File::create(&probe).map_err(|error| (error.kind(), error)) {
            Ok(_) => remove(&probe),
            Err((ErrorKind::StorageFull | ErrorKind::QuotaExceeded, _)) => Ok(()),
            Err((_, error)) => Err(error),
        }
    }
}
