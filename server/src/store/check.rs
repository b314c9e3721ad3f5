//! `hearthd store check`: reading every file, and naming what is missing or damaged.

use std::io::Write;

use anyhow::ensure;
use hearth_proto::decode_handle;
use hearth_proto::stored::{ObjectKind, Record};
use hearth_schemes::{Reason, Refusal, Result};

use super::scope::RECORDS;
use super::{ScopedStore, Store};
use crate::session::{Name, now};

/// What is wrong with one session or catalog.
#[derive(Default)]
struct Faults(Vec<Refusal>);

impl Faults {
    /// Notes a fault, and fails only if the store does.
    fn note<T>(&mut self, outcome: Result<T>) -> Result<()> {
        match outcome {
            Err(refusal) if refusal.reason == Reason::Unavailable => return Err(refusal),
            Err(refusal) => self.0.push(refusal),
            Ok(_) => {}
        }
        Ok(())
    }
}

impl ScopedStore {
    /// Whether a server has released the record or closed the session since it was listed.
    async fn has_gone(&self, name: &str) -> Result<bool> {
        Ok(self.is_closed().await? || !self.exists(&self.path(&[RECORDS, name])).await?)
    }

    /// Reads a record and all of its data, and looks for its members if it is a bundle.
    async fn check_record(&self, name: &str) -> Result<()> {
        let Some(record) = self.read::<Record>(&self.path(&[RECORDS, name])).await? else {
            return Ok(());
        };
        if let Some(ObjectKind::Bundle(bundle)) = &record.form {
            for handle in bundle.handles.iter().flat_map(|bytes| decode_handle(bytes)) {
                let member = Name::Object(handle).to_string();
                if !self.exists(&self.path(&[RECORDS, &member])).await?
                    && !self.is_removed(&member).await?
                    && !self.has_gone(name).await?
                {
                    let refusal = self.report_missing_record(&member);
                    return Err(refusal.at(format_args!("{:?}", bundle.name)));
                }
            }
        }
        let Some(blob) = record.data else { return Ok(()) };
        match self.read_through(&blob).await {
            Err(_) if self.has_gone(name).await? || self.is_removed(name).await? => Ok(()),
            outcome => outcome.map_err(|refusal| self.report_damaged_data(&blob, refusal).at(name)),
        }
    }

    /// The faults of a session's own files, or `None` if it has ended or was never created.
    async fn check_lifecycle(&self) -> Result<Option<Faults>> {
        let expiry = self.expires_at().await;
        if matches!(expiry, Ok(Some(at)) if at < now()) || self.is_closed().await? {
            return Ok(None);
        }
        let session_config = self.session_config().await;
        if matches!((&expiry, &session_config), (Ok(None), Ok(None))) {
            return Ok(None);
        }
        let mut faults = Faults::default();
        faults.note(expiry)?;
        faults.note(session_config)?;
        faults.note(self.claimed_owner().await)?;
        faults.note(self.check_records_present().await)?;
        Ok(Some(faults))
    }
}

pub(super) async fn check(store: &Store, output: &mut impl Write) -> anyhow::Result<()> {
    let mut sessions = 0;
    let mut damaged = 0;
    for scope in [store.scopes().await?, store.catalogs().await?].concat() {
        let mut faults = Faults::default();
        if scope.session().is_some() {
            let Some(found) = scope.check_lifecycle().await? else { continue };
            faults = found;
            sessions += 1;
        }
        let names = scope.record_names().await?;
        for name in &names {
            faults.note(scope.check_record(name).await)?;
        }
        let mut unnamed = match scope.report_unnamed_data().await {
            // The record that cannot be read is among the faults already.
            Err(refusal) if refusal.reason != Reason::Unavailable => Vec::new(),
            outcome => outcome?,
        };
        // Beside other records in a bucket, such data may be a server's upload or spilled result.
        if store.folder.is_some() || names.is_empty() {
            faults.0.append(&mut unnamed);
        }
        damaged += faults.0.len();
        for refusal in faults.0 {
            writeln!(output, "{}: {refusal}", scope.prefix)?;
        }
        if !unnamed.is_empty() {
            let count = unnamed.len();
            writeln!(output, "{}: files of data that no record names: {count}", scope.prefix)?;
        }
    }
    ensure!(
        damaged == 0,
        "files that are missing, damaged or unaccounted for: {damaged}; restore them from a backup, \
         or have their owners use `hearth manage` to remove, release, repair or close"
    );
    Ok(writeln!(output, "nothing is damaged; open sessions: {sessions}")?)
}
