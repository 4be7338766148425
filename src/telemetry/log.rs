//! Writes `tracing` events to stderr in the shapes that zap has.

use std::backtrace::Backtrace;
use std::fmt::Debug;
use std::io::Write;

use clap::ValueEnum;
use jiff::Timestamp;
use serde_json::Value;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Metadata, Subscriber, span};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::util::SubscriberInitExt;

use crate::json;

pub struct Format {
    pub encoder: Encoder,
    pub level: Level,
    /// Events at least this severe carry a stack trace.
    pub stacktrace: Option<Level>,
    pub time: TimeEncoding,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Encoder {
    Json,
    Console,
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "lower")]
pub enum TimeEncoding {
    Epoch,
    Millis,
    #[value(alias = "nanos")]
    Nano,
    Iso8601,
    Rfc3339,
    Rfc3339Nano,
}

impl TimeEncoding {
    fn encode(self, time: Timestamp) -> Value {
        match self {
            Self::Epoch => (time.as_microsecond() as f64 / 1e6).into(),
            Self::Millis => (time.as_microsecond() as f64 / 1e3).into(),
            Self::Nano => (time.as_nanosecond() as i64).into(),
            Self::Iso8601 => format!("{time:.3}").into(),
            Self::Rfc3339 => format!("{time:.0}").into(),
            Self::Rfc3339Nano => time.to_string().into(),
        }
    }
}

pub fn init(format: Format) {
    tracing_subscriber::registry().with(format).init();
}

#[derive(Default)]
struct Fields(Vec<(&'static str, Value)>);

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.0.push((field.name(), format!("{value:?}").into()));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.push((field.name(), value.into()));
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0.push((field.name(), value.into()));
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Format {
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        // Libraries log requests and bodies, which may hold Secret values.
        metadata.target().starts_with(env!("CARGO_CRATE_NAME"))
            && (metadata.is_span() || *metadata.level() <= self.level)
    }

    fn on_new_span(&self, attributes: &span::Attributes<'_>, id: &span::Id, context: Context<'_, S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(fields);
        }
    }

    fn on_record(&self, id: &span::Id, values: &span::Record<'_>, context: Context<'_, S>) {
        if let Some(span) = context.span(id)
            && let Some(fields) = span.extensions_mut().get_mut::<Fields>()
        {
            values.record(fields);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let mut fields = Fields::default();
        let span = context.event_span(event);
        if let Some(span) = &span {
            fields.0.extend(span.extensions().get::<Fields>().iter().flat_map(|fields| fields.0.iter().cloned()));
        }
        event.record(&mut fields);
        let level = *event.metadata().level();
        if self.stacktrace.is_some_and(|from| level <= from) {
            fields.0.push(("stacktrace", Backtrace::force_capture().to_string().into()));
        }
        let module = event.metadata().target().split("::").nth(1).unwrap_or_default();
        let logger = if span.is_some() { "helm.controller" } else { module };
        // A full or closed stderr leaves nowhere to report that.
        let _ = std::io::stderr().write_all(self.line(level, Timestamp::now(), logger, fields).as_bytes());
    }
}

impl Format {
    fn line(&self, level: Level, time: Timestamp, logger: &str, Fields(mut fields): Fields) -> String {
        let message = fields.iter().position(|(name, _)| *name == "message").map(|at| fields.remove(at).1);
        let message = message.unwrap_or_default();
        let time = self.time.encode(time);
        let rest: String = fields.iter().map(|(name, value)| format!(",\"{name}\":{value}")).collect();
        match self.encoder {
            Encoder::Json => {
                let level = level.as_str().to_lowercase();
                format!("{{\"level\":\"{level}\",\"ts\":{time},\"logger\":\"{logger}\",\"msg\":{message}{rest}}}\n")
            }
            Encoder::Console => {
                let time = time.as_str().map_or_else(|| time.to_string(), str::to_owned);
                let rest = rest.strip_prefix(',').map(|rest| format!("\t{{{rest}}}")).unwrap_or_default();
                format!("{time}\t{level}\t{logger}\t{}{rest}\n", json::text(&message))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(encoder: Encoder, time: TimeEncoding) -> String {
        let fields = Fields(vec![("name", "x".into()), ("message", "a \"b\"".into())]);
        let format = Format { encoder, level: Level::INFO, stacktrace: None, time };
        format.line(Level::INFO, "2026-01-02T03:04:05.25Z".parse().unwrap(), "cmd", fields)
    }

    #[test]
    fn lines_have_the_shapes_of_zap() {
        assert_eq!(
            line(Encoder::Json, TimeEncoding::Rfc3339),
            "{\"level\":\"info\",\"ts\":\"2026-01-02T03:04:05Z\",\"logger\":\"cmd\",\"msg\":\"a \\\"b\\\"\",\"name\":\"x\"}\n"
        );
        assert_eq!(
            line(Encoder::Console, TimeEncoding::Epoch),
            "1767323045.25\tINFO\tcmd\ta \"b\"\t{\"name\":\"x\"}\n"
        );
    }
}
