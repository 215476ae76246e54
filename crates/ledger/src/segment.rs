//! One commit, as bytes.
//!
//! Events and blobs are compressed apart, so a fold never unpacks transcripts.

use std::io::Read;

use jiff::Timestamp;
use rtin_core::Digest;
use serde::{Deserialize, Serialize};

use crate::Event;

pub const SEGMENT_FORMAT: u32 = 1;
const MAGIC: &[u8; 8] = b"RTINSEG\n";
/// Above any section that a coordinator writes. It bounds what a hostile bundle can make a reader allocate.
const MAX_SECTION_BYTES: u64 = 2 << 30;
/// A section's own word for its size is believed up to this.
const USUAL_SECTION_BYTES: u64 = 4 << 20;
/// The commit thread waits for it, and long repeats are gone already as shared chunks.
const COMPRESSION_LEVEL: i32 = 1;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blob {
    digest: Digest,
    bytes: Vec<u8>,
}

impl Blob {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self { digest: Digest::of(&bytes), bytes }
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    /// The run's id, or `cluster`.
    pub chain: String,
    /// Counts from 1.
    pub sequence: u64,
    pub previous: Option<Digest>,
    pub at: Timestamp,
    /// The digests of this segment's blobs, in order.
    pub blobs: Vec<Digest>,
}

#[derive(Debug, thiserror::Error)]
pub enum SegmentError {
    #[error("its bytes have changed: their digest is now {0}")]
    Changed(Digest),
    #[error("it does not follow the segment before it")]
    BrokenLink,
    #[error("it is not a segment, or is cut short")]
    Malformed,
    #[error("it has format {0}, and this rtinctl reads format {SEGMENT_FORMAT}; upgrade rtinctl")]
    Format(u32),
    #[error("it holds something that this rtinctl cannot read, perhaps from a newer release: {0}")]
    Json(#[from] serde_json::Error),
    #[error("its compression is damaged: {0}")]
    Compression(#[from] std::io::Error),
    #[error("its blobs differ from those that its header lists")]
    WrongBlobs,
}

fn push_frame(section: &mut Vec<u8>, frame: &[u8]) {
    section.extend((frame.len() as u64).to_le_bytes());
    section.extend(frame);
}

fn take_frame<'a>(section: &mut &'a [u8]) -> Result<&'a [u8], SegmentError> {
    let (length, rest) = section.split_first_chunk().ok_or(SegmentError::Malformed)?;
    let length = usize::try_from(u64::from_le_bytes(*length)).map_err(|_| SegmentError::Malformed)?;
    let (frame, rest) = rest.split_at_checked(length).ok_or(SegmentError::Malformed)?;
    *section = rest;
    Ok(frame)
}

fn decompress(section: &[u8]) -> Result<Vec<u8>, SegmentError> {
    let stated = zstd::zstd_safe::get_frame_content_size(section).ok().flatten().unwrap_or(0);
    let mut bytes = Vec::with_capacity(stated.min(USUAL_SECTION_BYTES) as usize);
    zstd::Decoder::with_buffer(section)?.take(MAX_SECTION_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn pack_blobs(blobs: &[Blob]) -> Result<Vec<u8>, SegmentError> {
    let mut section = Vec::with_capacity(blobs.iter().map(|blob| size_of::<u64>() + blob.bytes.len()).sum());
    for blob in blobs {
        push_frame(&mut section, &blob.bytes);
    }
    Ok(zstd::bulk::compress(&section, COMPRESSION_LEVEL)?)
}

/// `blobs` come from [`pack_blobs`].
pub fn pack(header: &Header, events: &[Event], blobs: &[u8]) -> Result<Vec<u8>, SegmentError> {
    let mut event_section = Vec::new();
    push_frame(&mut event_section, &serde_json::to_vec(header)?);
    for event in events {
        push_frame(&mut event_section, &serde_json::to_vec(event)?);
        push_frame(&mut event_section, if let Event::Row { payload, .. } = event { payload } else { &[] });
    }
    let mut bytes = [MAGIC.as_slice(), &SEGMENT_FORMAT.to_le_bytes()].concat();
    push_frame(&mut bytes, &zstd::bulk::compress(&event_section, COMPRESSION_LEVEL)?);
    push_frame(&mut bytes, blobs);
    Ok(bytes)
}

/// The compressed event and blob sections.
fn sections(bytes: &[u8]) -> Result<[&[u8]; 2], SegmentError> {
    let versioned = bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk);
    let (format, mut rest) = versioned.ok_or(SegmentError::Malformed)?;
    match u32::from_le_bytes(*format) {
        SEGMENT_FORMAT => Ok([take_frame(&mut rest)?, take_frame(&mut rest)?]),
        other => Err(SegmentError::Format(other)),
    }
}

pub fn unpack_events(bytes: &[u8]) -> Result<(Header, Vec<Event>), SegmentError> {
    let section = decompress(sections(bytes)?[0])?;
    let mut rest = section.as_slice();
    let header = serde_json::from_slice(take_frame(&mut rest)?)?;
    let mut events = Vec::new();
    while !rest.is_empty() {
        let mut event = serde_json::from_slice(take_frame(&mut rest)?)?;
        let attachment = take_frame(&mut rest)?;
        if let Event::Row { payload, .. } = &mut event {
            *payload = attachment.to_vec();
        }
        events.push(event);
    }
    Ok((header, events))
}

pub fn unpack_blobs(bytes: &[u8]) -> Result<Vec<Blob>, SegmentError> {
    let section = decompress(sections(bytes)?[1])?;
    let mut rest = section.as_slice();
    let mut blobs = Vec::new();
    while !rest.is_empty() {
        blobs.push(Blob::new(take_frame(&mut rest)?.to_vec()));
    }
    Ok(blobs)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn header() -> Header {
        Header { chain: "run".into(), sequence: 1, previous: None, at: Timestamp::UNIX_EPOCH, blobs: Vec::new() }
    }

    proptest! {
        #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_bytes_come_back_and_any_cut_is_an_error(payload: Vec<u8>, blob: Vec<u8>, cut: prop::sample::Index) {
            let events = [Event::Row { key: Digest::ZERO, signature: vec![7; 64], payload, doubted: true }, Event::Released { lease: 3 }];
            let blobs = [Blob::new(blob)];
            let bytes = pack(&header(), &events, &pack_blobs(&blobs).unwrap()).unwrap();
            prop_assert_eq!(unpack_events(&bytes).unwrap(), (header(), events.to_vec()));
            prop_assert_eq!(unpack_blobs(&bytes).unwrap(), blobs);
            prop_assert!(unpack_events(&bytes[..cut.index(bytes.len())]).is_err());
        }
    }

    #[test]
    fn an_unknown_event_or_format_is_refused() {
        let mut section = Vec::new();
        for frame in [serde_json::to_vec(&header()).unwrap(), br#"{"event":"teleported"}"#.to_vec(), Vec::new()] {
            push_frame(&mut section, &frame);
        }
        let mut bytes = [MAGIC.as_slice(), &SEGMENT_FORMAT.to_le_bytes()].concat();
        push_frame(&mut bytes, &zstd::bulk::compress(&section, 1).unwrap());
        push_frame(&mut bytes, &[]);
        assert!(unpack_events(&bytes).unwrap_err().to_string().contains("teleported"));
        bytes[MAGIC.len()] = 2;
        assert!(matches!(unpack_events(&bytes), Err(SegmentError::Format(2))));
    }
}
