//! Posts queued notifications one at a time, in order.

use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{StatusCode, Url};
use tokio::sync::mpsc;

use super::{Error, counter};
use crate::http_client;
use crate::sync::backoff;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_TRIES: u32 = 6;
const FIRST_DELAY: Duration = Duration::from_secs(1);
const LONGEST_DELAY: Duration = Duration::from_secs(60);

pub struct Webhook {
    client: reqwest::Client,
    url: Url,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("cannot connect to the webhook")]
    Unreachable,
    #[error("the webhook has not answered")]
    NoAnswer,
    #[error("the webhook has answered {status}")]
    Refused { status: StatusCode, retry_after: Option<Duration> },
}

impl Webhook {
    pub fn new(url: Url) -> Result<Self, Error> {
        let tls = http_client::tls_config(&[], &[]).map_err(Error::Client)?;
        let builder = http_client::builder().tls_backend_preconfigured(tls);
        let client = builder.connect_timeout(TIMEOUT / 2).timeout(TIMEOUT).build();
        Ok(Self { client: client.map_err(|error| Error::Client(error.without_url().to_string()))?, url })
    }

    pub async fn post_all(self, mut queued: mpsc::Receiver<Vec<u8>>) {
        while let Some(body) = queued.recv().await {
            let result = self.post_with_retries(&body).await;
            counter(if result.is_ok() { "sent" } else { "failed" }).inc();
            if let Err(error) = result {
                tracing::warn!(%error, "Cannot send a notification");
            }
        }
    }

    async fn post_with_retries(&self, body: &[u8]) -> Result<(), Failure> {
        let mut tries = 0;
        loop {
            let Err(failure) = self.post(body).await else { return Ok(()) };
            tries += 1;
            match failure.delay_after(tries) {
                Some(delay) => tokio::time::sleep(delay).await,
                None => return Err(failure),
            }
        }
    }

    /// The client's own errors are not passed on, because their causes may name the host.
    async fn post(&self, body: &[u8]) -> Result<(), Failure> {
        let request = self.client.post(self.url.clone()).header(CONTENT_TYPE, "application/json").body(body.to_vec());
        match request.send().await {
            Ok(reply) if reply.status().is_success() => Ok(()),
            Ok(reply) => {
                let seconds = reply.headers().get(RETRY_AFTER).and_then(|wait| wait.to_str().ok()?.parse().ok());
                Err(Failure::Refused { status: reply.status(), retry_after: seconds.map(Duration::from_secs) })
            }
            Err(error) if error.is_connect() => Err(Failure::Unreachable),
            Err(_) => Err(Failure::NoAnswer),
        }
    }
}

impl Failure {
    /// How long to wait before the next try. There is none if the webhook may have shown the notification already.
    fn delay_after(&self, tries: u32) -> Option<Duration> {
        let asked = match self {
            Self::Unreachable => None,
            Self::Refused { status, retry_after } if matches!(status.as_u16(), 429 | 502 | 503) => *retry_after,
            Self::Refused { .. } | Self::NoAnswer => return None,
        };
        (tries < MAX_TRIES)
            .then(|| asked.unwrap_or_else(|| backoff(FIRST_DELAY, LONGEST_DELAY, tries)).min(LONGEST_DELAY))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_has_surely_not_arrived_is_sent_again() {
        let refused = |code: u16, seconds: Option<u64>| Failure::Refused {
            status: StatusCode::from_u16(code).unwrap(),
            retry_after: seconds.map(Duration::from_secs),
        };
        // The last column is the delay in seconds, rounded up because it has jitter.
        let cases = [
            (Failure::Unreachable, 1, Some(1)),
            (Failure::Unreachable, 4, Some(8)),
            (Failure::Unreachable, MAX_TRIES, None),
            (Failure::NoAnswer, 1, None),
            (refused(429, Some(30)), 1, Some(30)),
            (refused(429, Some(86_400)), 1, Some(60)),
            (refused(503, None), 2, Some(2)),
            (refused(504, None), 1, None),
            (refused(404, None), 1, None),
            (refused(302, None), 1, None),
        ];
        for (failure, tries, expected) in cases {
            assert_eq!(
                failure.delay_after(tries).map(|delay| delay.as_secs_f64().ceil() as u64),
                expected,
                "{failure}"
            );
        }
    }
}
