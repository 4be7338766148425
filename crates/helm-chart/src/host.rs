//! Everything outside the chart and its values that a template can see.

use go_template::{Host as _, RandomCall};
use jiff::Timestamp;

use crate::Values;

/// The world, as far as a render needs it.
pub trait Host {
    /// Answers the `lookup` function: one object, a list if `name` is empty, or an empty map if there is none.
    fn lookup(&self, api_version: &str, kind: &str, namespace: &str, name: &str) -> Result<Values, String>;

    /// The answer of [`Host::lookup`] as the text of a JSON object. A render calls only this, and parses only the maps
    /// that its templates touch.
    fn lookup_json(&self, api_version: &str, kind: &str, namespace: &str, name: &str) -> Result<String, String> {
        serde_json::to_string(&self.lookup(api_version, kind, namespace, name)?).map_err(|error| error.to_string())
    }

    /// Learns that the render is about to hold `total_bytes` in all, which is more than at the last call. An error ends
    /// the render with that message.
    ///
    /// The total covers heap and stack, the texts of lookups that are still in use, and the result. It leaves out the
    /// request and the chart, which outlive the render.
    fn reserve_memory(&self, _total_bytes: usize) -> Result<(), String> {
        Ok(())
    }

    /// The time for `now` and for the dates of certificates.
    fn now(&self) -> Timestamp;

    /// Fills `buf` with bytes that are fit for passwords.
    fn fill_random(&self, buf: &mut [u8]);

    /// What a call of a random function or of `now` returned in an earlier render, if it is to return that again. The
    /// function ignores a result that it could not have returned.
    fn recall(&self, _call: &RandomCall<'_>) -> Option<String> {
        None
    }

    /// Learns what such a call returns, whether that was recalled or drawn anew.
    fn remember(&self, _call: &RandomCall<'_>, _result: &str) {}
}

/// The host of `helm template`: no cluster, and the system's clock and randomness.
#[derive(Debug, Clone, Copy, Default)]
pub struct Offline;

impl Host for Offline {
    fn lookup(&self, _: &str, _: &str, _: &str, _: &str) -> Result<Values, String> {
        Ok(Values::new())
    }

    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn fill_random(&self, buf: &mut [u8]) {
        sprig::SystemHost.fill_random(buf);
    }
}
