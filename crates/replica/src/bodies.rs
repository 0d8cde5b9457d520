//! Reading from the log through a few read-ahead windows.

use std::io::ErrorKind;
use std::sync::Arc;

use topicmesh_log::{Disk, File, Position, Segment};
use topicmesh_spool::{Location, Stored};

use crate::{Fault, StoreError};

/// This many consumers can drain different parts of the log without evicting each other.
const WINDOWS: usize = 16;

/// Read-ahead starts here, and doubles while a window is read through in order.
const FIRST_READ: usize = 4 << 10;
const LARGEST_READ: usize = 256 << 10;

/// Committed bytes never change and segment numbers never repeat, so a window is never stale.
pub struct Windows {
    pub disk: Arc<dyn Disk>,
    /// The most recently used is last.
    windows: Vec<Window>,
}

struct Window {
    file: Arc<dyn File>,
    /// As it was when the window was filled.
    segment: Segment,
    start: u32,
    bytes: Vec<u8>,
}

impl Window {
    /// How far into the window a position lies, if it is in this segment and not before it.
    fn distance_to(&self, at: Position) -> Option<usize> {
        let distance = at.offset.checked_sub(self.start)?;
        (at.segment == self.segment.number).then_some(distance as usize)
    }
}

impl Windows {
    pub fn new(disk: Arc<dyn Disk>) -> Self {
        Self {
            disk,
            windows: Vec::new(),
        }
    }

    /// A message's body, verified. `find` gives a segment by number, and is asked only on a miss.
    pub fn body(
        &mut self,
        location: Location,
        find: impl Fn(u32) -> Option<Segment>,
    ) -> Result<&[u8], StoreError> {
        let Location { position, length } = location;
        let at = Position {
            segment: position.segment,
            offset: position.offset,
        };
        let window = self.bring_forward(at, length, find)?;
        let window = &self.windows[window];
        let body = &window.bytes[(at.offset - window.start) as usize..][..length as usize];
        if Stored::is_intact(body) {
            return Ok(body);
        }
        Err(self.damage(Some(window.segment), at, "a message fails its checksum"))
    }

    pub fn read(
        &mut self,
        at: Position,
        length: u32,
        find: impl Fn(u32) -> Option<Segment>,
    ) -> Result<&[u8], StoreError> {
        let window = self.bring_forward(at, length, find)?;
        let window = &self.windows[window];
        Ok(&window.bytes[(at.offset - window.start) as usize..][..length as usize])
    }

    /// Closes a segment, whose space is not freed while it is open.
    pub fn close(&mut self, segment: u32) {
        self.windows
            .retain(|window| window.segment.number != segment);
    }

    /// Frees what a single large read needed.
    pub fn shrink(&mut self) {
        self.windows
            .retain(|window| window.bytes.capacity() <= 2 * LARGEST_READ);
    }

    /// Makes the last window one that holds these bytes, and returns its index.
    fn bring_forward(
        &mut self,
        at: Position,
        length: u32,
        find: impl Fn(u32) -> Option<Segment>,
    ) -> Result<usize, StoreError> {
        let holds = |window: &Window| {
            window
                .distance_to(at)
                .is_some_and(|skip| skip + length as usize <= window.bytes.len())
        };
        match self.windows.iter().rposition(holds) {
            Some(found) => self.windows[found..].rotate_left(1),
            None => self.fill(at, length as usize, find(at.segment))?,
        }
        Ok(self.windows.len() - 1)
    }

    fn fill(
        &mut self,
        at: Position,
        length: usize,
        segment: Option<Segment>,
    ) -> Result<(), StoreError> {
        let Some(segment) = segment else {
            return Err(self.damage(None, at, "the file is missing"));
        };
        let left = segment.size.saturating_sub(at.offset.into()) as usize;
        if left < length {
            return Err(self.damage(Some(segment), at, "the file is cut short"));
        }
        let leads_here = |window: &Window| {
            window
                .distance_to(at)
                .is_some_and(|skip| skip <= 2 * window.bytes.len())
        };
        let (file, mut bytes) = match self.windows.iter().rposition(leads_here) {
            Some(found) => {
                let Window { file, bytes, .. } = self.windows.remove(found);
                (file, bytes)
            }
            None => {
                let open = self
                    .windows
                    .iter()
                    .find(|it| it.segment.number == segment.number);
                let open = open.map(|window| Ok(window.file.clone()));
                match open.unwrap_or_else(|| self.disk.open(&segment.name())) {
                    Err(error) if error.cause.kind() == ErrorKind::NotFound => {
                        return Err(self.damage(Some(segment), at, "the file is missing"));
                    }
                    file => (file?, Vec::new()),
                }
            }
        };
        self.shrink();
        if self.windows.len() == WINDOWS {
            self.windows.remove(0);
        }
        let ahead = (2 * bytes.len()).clamp(FIRST_READ, LARGEST_READ);
        bytes.resize(ahead.max(length).min(left), 0);
        file.read_at(&mut bytes, at.offset.into())?;
        self.windows.push(Window {
            file,
            segment,
            start: at.offset,
            bytes,
        });
        Ok(())
    }

    fn damage(&self, segment: Option<Segment>, at: Position, problem: &str) -> StoreError {
        StoreError::Damaged(Fault::in_segment(&*self.disk, segment, at, problem))
    }
}
