//! Serves a page once, or as a stream that repeats it whenever it would look different.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{Html, IntoResponse, Response};
use http::{HeaderMap, header};
use tera::Context;
use tokio::time::{sleep, timeout};

use super::App;
use crate::json;

/// A page that takes longer than this is sent in its loading state, and the stream completes it.
const FIRST_PAINT: Duration = Duration::from_secs(1);
/// A rollout changes many resources each second, and nobody can read that fast.
const MIN_GAP: Duration = Duration::from_millis(250);
/// Ages grow though nothing changes.
const MAX_GAP: Duration = Duration::from_secs(5);

pub trait Page: Send + 'static {
    const TEMPLATE: &str;

    fn is_loading(&self) -> bool;
    /// The variables of the template, as things are now.
    fn context(&mut self) -> impl Future<Output = Context> + Send;
    /// Returns when the page may look different.
    fn changed(&mut self) -> impl Future<Output = ()> + Send;
}

pub async fn respond<P: Page>(app: Arc<App>, mut page: P, headers: &HeaderMap) -> Response {
    if headers.get(header::ACCEPT).is_some_and(|accept| accept == "text/event-stream") {
        let stream = futures::stream::unfold(Updates { app, page, sent: None }, Updates::next);
        return Sse::new(stream).keep_alive(KeepAlive::default()).into_response();
    }
    let loaded = async {
        while page.is_loading() {
            page.changed().await;
        }
    };
    // The template shows that the page is still loading.
    let _ = timeout(FIRST_PAINT, loaded).await;
    app.templates.render(P::TEMPLATE, &page.context().await).into_response()
}

struct Updates<P> {
    app: Arc<App>,
    page: P,
    sent: Option<String>,
}

impl<P: Page> Updates<P> {
    async fn next(mut self) -> Option<(Result<Event, Infallible>, Self)> {
        loop {
            if self.sent.is_some() {
                sleep(MIN_GAP).await;
                // Either way it is time to render.
                let _ = timeout(MAX_GAP, self.page.changed()).await;
            }
            let Html(html) = self.app.templates.render(P::TEMPLATE, &self.page.context().await);
            if self.sent.as_ref() != Some(&html) {
                // As JSON the page is one line, so no line break in a message can end the event.
                let event = Event::default().data(json::string(&html));
                return Some((Ok(event), Self { sent: Some(html), ..self }));
            }
        }
    }
}
