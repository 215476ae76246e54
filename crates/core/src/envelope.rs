//! DSSE signatures. A signature covers the stored bytes, so nothing is serialised again to check it.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::{Deserialize, Serialize};

use crate::Digest;
use crate::keys::{PublicKey, SecretKey};

pub const ROW_TYPE: &str = "application/vnd.rtin.row+json";
/// What a worker signs to show that it holds its key.
pub const CHALLENGE_TYPE: &str = "application/vnd.rtin.challenge";
pub const REVIEW_TYPE: &str = "application/vnd.rtin.review+json";
pub const STATEMENT_TYPE: &str = "application/vnd.in-toto+json";

/// A payload with one signature.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Envelope {
    pub payload: Vec<u8>,
    /// The fingerprint of the key that claims the signature.
    pub key: Digest,
    pub signature: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
pub enum EnvelopeError {
    #[error("not a DSSE envelope: {0}")]
    Json(#[from] serde_json::Error),
    #[error("not a DSSE envelope: {0}")]
    Base64(#[from] base64::DecodeError),
    #[error("the payload type is `{0}`")]
    PayloadType(String),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct JsonEnvelope {
    payload_type: String,
    payload: String,
    signatures: [JsonSignature; 1],
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct JsonSignature {
    keyid: Digest,
    sig: String,
}

fn signed_bytes(payload_type: &str, payload: &[u8]) -> Vec<u8> {
    let head = format!("DSSEv1 {} {payload_type} {} ", payload_type.len(), payload.len());
    [head.as_bytes(), payload].concat()
}

impl Envelope {
    pub fn sign(payload_type: &str, payload: Vec<u8>, key: &SecretKey) -> Self {
        let signature = key.sign(&signed_bytes(payload_type, &payload));
        Self { payload, key: key.public().fingerprint(), signature }
    }

    pub fn is_signed_by(&self, payload_type: &str, key: &PublicKey) -> bool {
        self.key == key.fingerprint() && key.signed(&signed_bytes(payload_type, &self.payload), &self.signature)
    }

    /// The standard JSON form, on one line.
    pub fn to_json(&self, payload_type: &str) -> Result<String, EnvelopeError> {
        let envelope = JsonEnvelope {
            payload_type: payload_type.to_owned(),
            payload: BASE64_STANDARD.encode(&self.payload),
            signatures: [JsonSignature { keyid: self.key, sig: BASE64_STANDARD.encode(&self.signature) }],
        };
        Ok(serde_json::to_string(&envelope)? + "\n")
    }

    pub fn from_json(payload_type: &str, json: &[u8]) -> Result<Self, EnvelopeError> {
        let JsonEnvelope { payload_type: found, payload, signatures: [signature] } = serde_json::from_slice(json)?;
        if found != payload_type {
            return Err(EnvelopeError::PayloadType(found));
        }
        Ok(Self {
            payload: BASE64_STANDARD.decode(payload)?,
            key: signature.keyid,
            signature: BASE64_STANDARD.decode(signature.sig)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn encodes_as_the_dsse_specification_says() {
        assert_eq!(signed_bytes("text/plain", "héllo".as_bytes()), "DSSEv1 10 text/plain 6 héllo".as_bytes());
    }

    #[test]
    fn a_signature_binds_payload_type_and_key() {
        let key = SecretKey::from_seed([1; 32]);
        let envelope = Envelope::sign(ROW_TYPE, b"{}".to_vec(), &key);
        let reread = Envelope::from_json(ROW_TYPE, envelope.to_json(ROW_TYPE).unwrap().as_bytes()).unwrap();
        assert!(reread.is_signed_by(ROW_TYPE, &key.public()));
        assert!(!reread.is_signed_by(STATEMENT_TYPE, &key.public()));
        assert!(!reread.is_signed_by(ROW_TYPE, &SecretKey::from_seed([2; 32]).public()));
        assert!(!Envelope { payload: b"[]".to_vec(), ..reread }.is_signed_by(ROW_TYPE, &key.public()));
    }
}
