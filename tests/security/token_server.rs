//! A token endpoint on loopback.

use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use ottla::Socket;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::gateway::acceptor;

/// Gives the status and the body for the request with this number, from 0.
type Answer = fn(usize) -> (u16, String);

#[derive(Clone)]
pub(crate) struct TokenServer {
    pub(crate) url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl TokenServer {
    /// Serves until the test's runtime ends.
    pub(crate) async fn start(uses_tls: bool, answer: Answer) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let origin = if uses_tls {
            "https://localhost"
        } else {
            "http://127.0.0.1"
        };
        let server = Self {
            url: format!("{origin}:{}/token", listener.local_addr()?.port()),
            requests: Arc::default(),
        };
        let serving = server.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serving.clone().serve(stream, uses_tls, answer));
            }
        });
        Ok(server)
    }

    /// A reply's body that gives this token.
    pub(crate) fn grant(token: &str) -> String {
        json!({ "access_token": token, "token_type": "Bearer" }).to_string()
    }

    /// In librdkafka's dialect.
    pub(crate) fn settings(&self) -> String {
        format!(
            "sasl.mechanisms=OAUTHBEARER\nsasl.oauthbearer.method=oidc
             sasl.oauthbearer.client.id=billing\nsasl.oauthbearer.client.secret=hush+/
             sasl.oauthbearer.token.endpoint.url={}",
            self.url
        )
    }

    /// Each with its headers and its body.
    pub(crate) fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }

    async fn serve(self, stream: TcpStream, uses_tls: bool, answer: Answer) -> Result<()> {
        let mut stream = BufReader::new(match uses_tls {
            true => Box::new(acceptor("server")?.accept(stream).await?) as Box<dyn Socket>,
            false => Box::new(stream),
        });
        let mut request = String::new();
        while stream.read_line(&mut request).await? > "\r\n".len() {}
        let length = request
            .lines()
            .find_map(|line| line.strip_prefix("content-length: "));
        let length = length.unwrap_or("0").parse()?;
        (&mut stream)
            .take(length)
            .read_to_string(&mut request)
            .await?;

        let (status, body) = answer(self.requests().len());
        self.requests.lock().unwrap().push(request);
        let headers = format!("content-length: {}\r\nlocation: /moved", body.len());
        stream
            .write_all(format!("HTTP/1.1 {status} -\r\n{headers}\r\n\r\n{body}").as_bytes())
            .await?;
        Ok(stream.shutdown().await?)
    }
}

/// A token that Kafka's default validator takes, and that expires in `seconds`.
pub(crate) fn unsigned_token(principal: &str, seconds: i32) -> String {
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_secs_f64();
    let claims = json!({ "sub": principal, "exp": now + f64::from(seconds) });
    let parts = [json!({ "alg": "none" }), claims];
    parts
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()) + ".")
        .concat()
}
