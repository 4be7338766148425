//! A warm render, which is what the operator pays for each custom resource, beside the processor time of
//! `helm template` on the same chart.
//!
//! `CHARTS=one.tgz:another/ cargo bench -p helm-chart` takes any charts. Relative paths start at the repository.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use criterion::{Criterion, SamplingMode};
use helm_chart::{Capabilities, Chart, Offline, Release, Request, Values};

fn main() {
    let benchmarks = std::thread::Builder::new().stack_size(helm_chart::STACK_SIZE).spawn(|| {
        let mut criterion = Criterion::default().configure_from_args();
        let charts = std::env::var_os("CHARTS").unwrap_or_else(|| "helm-charts/nginx".into());
        for path in std::env::split_paths(&charts) {
            measure(&mut criterion, &Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path));
        }
        criterion.final_summary();
    });
    benchmarks.unwrap().join().unwrap();
}

fn measure(criterion: &mut Criterion, path: &Path) {
    let chart = Chart::load(path).unwrap_or_else(|error| panic!("{error}"));
    let release = Release { name: "rel".into(), namespace: "default".into(), revision: 1, is_install: true };
    let (values, capabilities) = (Values::new(), Capabilities::default());
    let request = Request { release: &release, values: &values, capabilities: &capabilities, host: &Offline };

    let mut group = criterion.benchmark_group(format!("{}-{}", chart.name(), chart.version()));
    group.sampling_mode(SamplingMode::Flat);
    group.bench_function("warm render", |bencher| bencher.iter(|| chart.render(&request).unwrap()));
    group.sample_size(10);
    group
        .bench_function("helm template", |bencher| bencher.iter_custom(|runs| (0..runs).map(|_| helm_cpu(path)).sum()));
    group.finish();
}

/// User and system time over all of Helm's threads.
fn helm_cpu(chart: &Path) -> Duration {
    const SCRIPT: &str = r#"TIMEFORMAT='%3U %3S'; time helm template rel "$0" >/dev/null 2>&1"#;
    let output = Command::new("bash").args(["-c", SCRIPT]).arg(chart).env("LC_ALL", "C").output().unwrap();
    assert!(output.status.success(), "`helm template` failed, or `helm` is not on PATH");
    let times = String::from_utf8(output.stderr).unwrap();
    times.split_whitespace().map(|seconds| Duration::from_secs_f64(seconds.parse().unwrap())).sum()
}
