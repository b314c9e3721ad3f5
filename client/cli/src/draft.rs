//! A file that has no name until it is whole, so that not even a killed process leaves part of it.

use std::fs::{File, Permissions};
use std::io::{self, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use tempfile::{Builder, TempPath};

use crate::interrupt::Postponement;

/// The contents of a file that is yet to take its place. Dropping it leaves nothing.
pub struct Draft {
    file: File,
    destination: PathBuf,
    mode: u32,
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

impl Draft {
    /// An empty draft of `destination`, which will have the permissions `mode`, less the umask.
    pub fn new(destination: &Path, mode: u32) -> io::Result<Self> {
        let folder = folder_of(destination);
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let file = match rustix::fs::open(folder, flags, Mode::from_raw_mode(mode)) {
            Ok(descriptor) => descriptor.into(),
            // Not every file system has files that can be named later.
            Err(_) => tempfile::tempfile_in(folder)?,
        };
        Ok(Self { file, destination: destination.into(), mode })
    }

    /// Appends to the draft.
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)
    }

    /// Puts the file in its place, replacing any that is there.
    pub fn replace(mut self, _postponed: &Postponement) -> io::Result<()> {
        Ok(self.name()?.persist(&self.destination)?)
    }

    /// Puts the file on disk and in its place, unless another is there.
    pub fn create(mut self, _postponed: &Postponement) -> io::Result<()> {
        let path = self.name()?;
        File::open(&path)?.sync_all()?;
        Ok(path.persist_noclobber(&self.destination)?)
    }

    /// Gives the contents a hidden name beside the destination: by a link, or else by a copy.
    fn name(&mut self) -> io::Result<TempPath> {
        let folder = folder_of(&self.destination);
        let unnamed = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        let link = |path: &Path| {
            Ok(rustix::fs::linkat(CWD, &unnamed, CWD, path, AtFlags::SYMLINK_FOLLOW)?)
        };
        if let Ok(linked) = Builder::new().make_in(folder, link) {
            return Ok(linked.into_temp_path());
        }
        let permissions = Permissions::from_mode(self.mode);
        let mut copy = Builder::new().permissions(permissions).tempfile_in(folder)?;
        self.file.rewind()?;
        io::copy(&mut self.file, &mut copy)?;
        Ok(copy.into_temp_path())
    }
}

#[tokio::test]
async fn a_draft_shows_only_once_it_is_whole() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    let draft = |contents: &[u8]| {
        let mut draft = Draft::new(&path, 0o600).unwrap();
        draft.write(contents).unwrap();
        draft
    };
    let postponed = crate::interrupt::postpone().await;
    let first = draft(b"first");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    first.create(&postponed).unwrap();
    assert!(draft(b"second").create(&postponed).is_err());
    assert_eq!(std::fs::read(&path).unwrap(), b"first");

    // A file that has lost its name cannot be linked, as on a file system without unnamed files.
    let mut unlinked = draft(b"");
    unlinked.file = tempfile::NamedTempFile::new_in(&folder).unwrap().into_file();
    unlinked.write(b"third").unwrap();
    unlinked.replace(&postponed).unwrap();
    assert_eq!(std::fs::read(&path).unwrap(), b"third");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}
