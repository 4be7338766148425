//! Renders Helm charts as Helm 3.19 or 4.2 does, byte for byte, with no Helm, Go or cluster at hand.
//!
//! A [`Chart`] is loaded once and can then be rendered by many threads at a time. Whatever a template asks of the
//! world goes through the [`Host`] that the caller hands in. `docs/charts.md` has the limits and the known differences.
//!
//! ```no_run
//! use helm_chart::{Capabilities, Chart, Offline, Release, Request, Values};
//!
//! let chart = Chart::load("helm-charts/nginx".as_ref())?;
//! let mut values = Values::new();
//! helm_chart::strvals::set(&mut values, "replicaCount=3")?;
//! let release = Release { name: "web".into(), namespace: "shop".into(), revision: 1, is_install: true };
//! let capabilities = Capabilities::default();
//! let rendered = chart.render(&Request { release: &release, values: &values, capabilities: &capabilities, host: &Offline })?;
//! print!("{}", rendered.manifest);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![warn(missing_docs)]

mod capabilities;
mod chart;
mod error;
mod functions;
mod glob;
mod host;
mod manifest;
mod package;
mod render;
pub mod strvals;
mod values;
mod version;
pub mod yaml;

pub use capabilities::{Capabilities, KubeVersion};
pub use chart::{Chart, Source};
pub use error::Error;
pub use functions::{expand_template, parse_duration};
pub use go_template::{RandomCall, STACK_SIZE};
pub use host::{Host, Offline};
pub use manifest::{Hook, install_order, select_templates, uninstall_order};
pub use package::{Dependency, version_matches};
pub use render::{
    Consulted, Crd, CrdFile, Parts, Release, Rendered, RenderedRelease, Request, StoredChart, TemplateOptions,
};
pub use values::{Values, merge_values, parse_values};
pub use version::HelmVersion;
