//! An append-only log of checksummed frames in segment files.
//!
//! [`scan`] reads a log back and tells an unfinished write from damage, and [`Log`] carries on from
//! where the scan ended. Neither knows what the frames hold. All I/O goes through [`Disk`].

mod directory;
mod disk;
mod frame;
mod log;
mod scan;
mod segment;
#[cfg(feature = "simulation")]
pub mod simulation;
pub mod watermark;

pub use directory::Directory;
pub use disk::{
    Action, Disk, DiskError, File, Reader, Writer, remove_unfinished, write_atomically,
};
pub use frame::HEADER_BYTES;
pub use log::{Flush, Log};
pub use scan::{Damage, Scan, scan};
pub use segment::{Position, Segment, Segments};
