/// Why a device could not do what was asked.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The arena's budget does not cover the request.
    #[error("{needed} bytes of device memory are needed, but {free} of {budget} are free")]
    OutOfMemory {
        /// Bytes asked for.
        needed: usize,
        /// Bytes of the budget not in use.
        free: usize,
        /// The whole budget.
        budget: usize,
    },
    /// A driver, compiler or card is missing.
    #[error("{0}")]
    Unavailable(String),
    /// NVRTC rejected a kernel.
    #[error("compiling {0}")]
    Compile(String),
    /// The driver failed. The device cannot be trusted afterwards.
    #[error("CUDA fault: {0}")]
    Fault(String),
    /// The caller broke a primitive's contract.
    #[error("malformed work: {0}")]
    Malformed(&'static str),
}

/// The result of a device operation.
pub type Result<T> = std::result::Result<T, Error>;

pub(crate) fn require(condition: bool, complaint: &'static str) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::Malformed(complaint)) }
}
