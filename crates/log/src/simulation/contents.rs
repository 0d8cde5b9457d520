//! One simulated file: what a reader sees, and what a power cut would leave.

use fastrand::Rng;

/// Writes tear at multiples of this. Real sectors are larger, so this is harsher.
const SECTOR: usize = 128;

#[derive(Default)]
pub struct Contents {
    pub visible: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Change>,
}

enum Change {
    Write(usize, Vec<u8>),
    Resize(usize),
}

impl Contents {
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        overwrite(&mut self.visible, offset, bytes);
        self.unsynced.push(Change::Write(offset, bytes.to_vec()));
    }

    pub fn resize(&mut self, size: usize) {
        resize(&mut self.visible, size);
        self.unsynced.push(Change::Resize(size));
    }

    pub fn sync(&mut self) {
        for change in self.unsynced.drain(..) {
            match change {
                Change::Write(offset, bytes) => overwrite(&mut self.durable, offset, &bytes),
                Change::Resize(size) => resize(&mut self.durable, size),
            }
        }
    }

    /// Makes some of the unsynced changes durable, and forgets the rest. Readers still see them all,
    /// as they do on Linux after a failed sync.
    pub fn sync_partly(&mut self, rng: &mut Rng) {
        let share = [0.0, 0.5, 0.9, 1.0][rng.usize(..4)];
        for change in self.unsynced.drain(..) {
            match change {
                Change::Resize(size) if rng.f32() < share => resize(&mut self.durable, size),
                Change::Resize(_) => {}
                Change::Write(mut offset, bytes) => {
                    let first = bytes.len().min(SECTOR - offset % SECTOR);
                    for sector in [&bytes[..first]]
                        .into_iter()
                        .chain(bytes[first..].chunks(SECTOR))
                    {
                        if rng.f32() < share {
                            overwrite(&mut self.durable, offset, sector);
                        }
                        offset += sector.len();
                    }
                }
            }
        }
        self.unsynced.push(Change::Resize(self.visible.len()));
    }

    pub fn cut_power(&mut self, rng: &mut Rng) {
        self.sync_partly(rng);
        self.unsynced.clear();
        self.visible.clone_from(&self.durable);
    }
}

fn overwrite(file: &mut Vec<u8>, offset: usize, bytes: &[u8]) {
    if !bytes.is_empty() {
        resize(file, file.len().max(offset + bytes.len()));
        file[offset..][..bytes.len()].copy_from_slice(bytes);
    }
}

/// `Vec::resize` goes a byte at a time in a debug build.
fn resize(file: &mut Vec<u8>, size: usize) {
    file.truncate(size);
    file.extend_from_slice(&vec![0; size - file.len()]);
}
