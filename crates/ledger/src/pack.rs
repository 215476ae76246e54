//! A file of consecutive segments, so that a long run does not make millions of files.
//!
//! A pack is created whole with its first segment, and only its creator appends to it. So a crash can tear nothing but
//! its last record, which readers pass over, and the next writer starts another pack.

use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use rtin_core::Digest;

use crate::files::write_durably;
use crate::{LedgerError, SegmentRef};

const MAGIC_AND_FORMAT: &[u8; 12] = b"RTINPAK\n\x01\0\0\0";
/// A record begins with its segment's digest and its length.
const PREFIX_BYTES: u64 = 40;

#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub segment: SegmentRef,
    offset: u64,
    length: u64,
}

/// A pack is named by the number of its first segment.
pub fn file_name(first: u64) -> String {
    format!("{first:08}.pack")
}

pub fn first_in(name: &str) -> Option<u64> {
    name.strip_suffix(".pack")?.parse().ok().filter(|first| file_name(*first) == name)
}

fn framed(segment: SegmentRef, bytes: &[u8]) -> Vec<u8> {
    [&segment.digest.0[..], &(bytes.len() as u64).to_le_bytes(), bytes].concat()
}

pub fn create(folder: &Path, segment: SegmentRef, bytes: &[u8]) -> io::Result<()> {
    write_durably(&folder.join(file_name(segment.sequence)), &[MAGIC_AND_FORMAT, &framed(segment, bytes)[..]].concat())
}

pub fn append(folder: &Path, first: u64, segment: SegmentRef, bytes: &[u8]) -> io::Result<()> {
    let mut file = fs_err::OpenOptions::new().append(true).open(folder.join(file_name(first)))?;
    file.write_all(&framed(segment, bytes))?;
    file.sync_data()
}

pub fn read(folder: &Path, first: u64, record: Record) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; record.length as usize];
    fs_err::File::open(folder.join(file_name(first)))?.file().read_exact_at(&mut bytes, record.offset)?;
    Ok(bytes)
}

/// Every whole record. The chain checks their digests, but for the last one's, which decides whether it is whole.
pub fn records(folder: &Path, first: u64) -> Result<Vec<Record>, LedgerError> {
    let file = fs_err::File::open(folder.join(file_name(first)))?;
    let (size, mut magic) = (file.metadata()?.len(), [0; MAGIC_AND_FORMAT.len()]);
    let (mut records, mut offset) = (Vec::new(), magic.len() as u64);
    if size >= offset {
        file.file().read_exact_at(&mut magic, 0)?;
    }
    while offset + PREFIX_BYTES <= size {
        let (mut digest, mut length) = ([0; 32], [0; 8]);
        file.file().read_exact_at(&mut digest, offset)?;
        file.file().read_exact_at(&mut length, offset + 32)?;
        let (start, length) = (offset + PREFIX_BYTES, u64::from_le_bytes(length));
        // After a power cut, a file may end in zeros.
        if length == 0 || length > size - start {
            break;
        }
        let segment = SegmentRef { sequence: first.saturating_add(records.len() as u64), digest: Digest(digest) };
        records.push(Record { segment, offset: start, length });
        offset = start + length;
    }
    match records[..] {
        _ if magic != *MAGIC_AND_FORMAT || records.is_empty() => return Err(LedgerError::BadPack(file_name(first))),
        [_, .., last] if Digest::of(read(folder, first, last)?) != last.segment.digest => drop(records.pop()),
        _ => {}
    }
    Ok(records)
}
