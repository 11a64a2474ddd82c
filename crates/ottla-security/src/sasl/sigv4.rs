//! AWS Signature Version 4, in the query string of `GET /`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::{AwsKeys, hmac, url_encode};

const ALGORITHM: &str = "AWS4-HMAC-SHA256";

pub(super) struct Request<'a> {
    pub(super) host: &'a str,
    pub(super) region: &'a str,
    pub(super) service: &'a str,
    pub(super) query: &'a [(&'static str, &'a str)],
    pub(super) time: Timestamp,
    pub(super) valid_seconds: u32,
}

impl Request<'_> {
    /// All parameters of the signed request, not yet percent-encoded.
    pub(super) fn presign(&self, keys: &AwsKeys) -> BTreeMap<&'static str, String> {
        let time = self.time.strftime("%Y%m%dT%H%M%SZ").to_string();
        let day = self.time.strftime("%Y%m%d").to_string();
        let scope_parts = [&day, self.region, self.service, "aws4_request"];
        let scope = scope_parts.join("/");

        let mut query = BTreeMap::from([
            ("X-Amz-Algorithm", ALGORITHM.to_owned()),
            (
                "X-Amz-Credential",
                format!("{}/{scope}", keys.access_key_id),
            ),
            ("X-Amz-Date", time.clone()),
            ("X-Amz-Expires", self.valid_seconds.to_string()),
            ("X-Amz-SignedHeaders", "host".to_owned()),
        ]);
        query.extend(self.query.iter().map(|&(name, value)| (name, value.into())));
        if let Some(token) = &keys.session_token {
            query.insert("X-Amz-Security-Token", token.0.clone());
        }

        let request_hash = sha256(&self.canonical(&query));
        let to_sign = format!("{ALGORITHM}\n{time}\n{scope}\n{request_hash}");
        let mut key = format!("AWS4{}", keys.secret_access_key.0).into_bytes();
        for part in scope_parts {
            key = hmac::<Sha256>(&key, part.as_bytes());
        }
        let signature = hmac::<Sha256>(&key, to_sign.as_bytes());
        query.insert("X-Amz-Signature", hex::encode(signature));
        query
    }

    fn canonical(&self, query: &BTreeMap<&str, String>) -> String {
        let pairs = query.iter();
        let pairs = pairs.map(|(name, value)| format!("{name}={}", url_encode(value)));
        let query = pairs.collect::<Vec<_>>().join("&");
        format!(
            "GET\n/\n{query}\nhost:{}\n\nhost\n{}",
            self.host,
            sha256("")
        )
    }
}

fn sha256(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Signs a request of AWS's Signature Version 4 test suite.
    fn signature(query: &[(&'static str, &str)], session_token: Option<&str>) -> String {
        let keys = AwsKeys {
            access_key_id: "AKIDEXAMPLE".into(),
            secret_access_key: "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY".into(),
            session_token: session_token.map(Into::into),
        };
        let request = Request {
            host: "example.amazonaws.com",
            region: "us-east-1",
            service: "service",
            query,
            time: "2015-08-30T12:36:00Z".parse().unwrap(),
            valid_seconds: 3600,
        };
        request.presign(&keys)["X-Amz-Signature"].clone()
    }

    #[test]
    fn get_vanilla() {
        assert_eq!(
            signature(&[], None),
            "e93c787ed7f371d5c6b165c1b38ede9550f4dce4144713e844b25b7192d3865d"
        );
    }

    #[test]
    fn get_vanilla_query_order_key_case() {
        assert_eq!(
            signature(&[("Param2", "value2"), ("Param1", "value1")], None),
            "86012e2c9ad4d77369f5d81c11f75158aae4f895a085212cc6d3f923d300bed5"
        );
    }

    #[test]
    fn get_vanilla_with_session_token() {
        let token = "6e86291e8372ff2a2260956d9b8aae1d763fbf315fa00fa31553b73ebf194267";
        assert_eq!(
            signature(&[], Some(token)),
            "7ff2b50b376cb4d151970630573d6291dc128cc5c2a12ffb237f73cc53f67b6c"
        );
    }
}
