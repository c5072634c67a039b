//! AWS Signature Version 4, in the form that S3 takes in an address's query.

use std::time::SystemTime;

use hmac::{Hmac, KeyInit, Mac};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::Sha256;

use crate::model::ContentDigest;

/// What a signed address must have escaped.
pub const RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// A slow download must still be able to resume from the same address.
const VALID_SECONDS: u32 = 24 * 60 * 60;

#[derive(Clone)]
pub struct Credentials {
    pub id: String,
    pub secret: String,
    pub session_token: Option<String>,
    pub region: String,
}

impl Credentials {
    /// The query that allows `method` on `path`, which is percent-encoded already.
    pub fn query(&self, method: &str, host: &str, path: &str, now: SystemTime) -> String {
        let time = humantime::format_rfc3339_seconds(now).to_string().replace(['-', ':'], "");
        let scope = [&time[..8], &self.region, "s3", "aws4_request"];
        let secret = format!("AWS4{}", self.secret).into_bytes();
        let key = scope.iter().fold(secret, |key, part| mac(&key, part));
        let scope = scope.join("/");
        // In the order of their names.
        let parameters = [
            ("Algorithm", Some("AWS4-HMAC-SHA256".into())),
            ("Credential", Some(format!("{}/{scope}", self.id))),
            ("Date", Some(time.clone())),
            ("Expires", Some(VALID_SECONDS.to_string())),
            ("Security-Token", self.session_token.clone()),
            ("SignedHeaders", Some("host".into())),
        ];
        let pair = |(name, value): (&str, Option<String>)| {
            Some(format!("X-Amz-{name}={}", utf8_percent_encode(&value?, RESERVED)))
        };
        let query = parameters.into_iter().filter_map(pair).collect::<Vec<_>>().join("&");
        let request = format!("{method}\n{path}\n{query}\nhost:{host}\n\nhost\nUNSIGNED-PAYLOAD");
        let text = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", ContentDigest::of(request));
        format!("{query}&X-Amz-Signature={}", hex::encode(mac(&key, &text)))
    }
}

fn mac(key: &[u8], text: &str) -> Vec<u8> {
    let mut mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.update(text.as_bytes());
    mac.finalize().into_bytes().to_vec()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The worked example of query authentication in Amazon's S3 API reference.
    #[test]
    fn signs_as_amazon_does() {
        let credentials = Credentials {
            id: "AKIAIOSFODNN7EXAMPLE".into(),
            secret: "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY".into(),
            session_token: None,
            region: "us-east-1".into(),
        };
        let time = humantime::parse_rfc3339("2013-05-24T00:00:00Z").unwrap();
        let query = credentials.query("GET", "examplebucket.s3.amazonaws.com", "/test.txt", time);
        assert_eq!(
            query.rsplit_once('=').unwrap().1,
            "aeeed9bbccd4d02ee5c0109b86d86835f995330da4c265957d157751f604d404"
        );
    }
}
