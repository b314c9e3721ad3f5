//! Objects from and to bytes. Uploads, downloads, host copies and stored data all use one form.

mod accept;
mod export;
mod import;
mod inflow;

pub(crate) use self::export::export;
pub(super) use self::import::import;
pub(crate) use self::inflow::Inflow;
