//! The file that says whose store this is, in which cluster.
//!
//! A member's number belongs to its log. One that has lost its log draws a new number, so Raft never
//! counts on a vote or an entry that it has forgotten.

use std::io::Write;

use topicmesh_log::{Disk, DiskError, write_atomically};

use crate::StoreError;
use crate::field::Field;

const NAME: &str = "member";
const MAX_BYTES: u64 = 256;

#[derive(Clone)]
pub struct Identity {
    pub name: String,
    pub cluster: u64,
    pub id: u64,
}

impl Identity {
    pub fn write(&self, disk: &dyn Disk) -> Result<(), DiskError> {
        write_atomically(disk, NAME, |file| file.write_all(&self.encode())).map(drop)
    }

    /// Nothing, if the file is damaged. It must [exist](exists).
    pub fn read(disk: &dyn Disk) -> Result<Option<Self>, DiskError> {
        let file = disk.open(NAME)?;
        let mut bytes = vec![0; file.size()?.min(MAX_BYTES) as usize];
        file.read_at(&mut bytes, 0)?;
        let found =
            Field::take(&mut &bytes[..]).map(|(name, (cluster, id))| Self { name, cluster, id });
        Ok(found.filter(|identity| identity.encode() == bytes))
    }

    fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        (self.name.clone(), (self.cluster, self.id)).put(&mut bytes);
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }
}

pub fn exists(disk: &dyn Disk) -> Result<bool, DiskError> {
    Ok(disk.list()?.iter().any(|name| name == NAME))
}

pub fn refuse_member(disk: &dyn Disk) -> Result<(), StoreError> {
    match exists(disk)? {
        true => Err(StoreError::Clustered(disk.path().into())),
        false => Ok(()),
    }
}

pub fn remove(disk: &dyn Disk) -> Result<(), DiskError> {
    disk.remove(NAME)?;
    disk.sync()
}
