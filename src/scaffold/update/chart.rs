//! Changes the chart of one watch, and finds every version that its resources can then get.

use std::path::Path;

use helm_chart::{Chart, Source};
use serde_json::json;
use walkdir::WalkDir;

use super::ChartChange;
use crate::json::{items, text};
use crate::repository::{Address, Locator, Reference};
use crate::scaffold::changes::Changes;
use crate::scaffold::vendor::{Vendored, folder_name};
use crate::scaffold::watches_file::{self, Written};
use crate::scaffold::{Error, Report, charts};

pub struct Editor<'a> {
    pub changes: &'a mut Changes,
    pub report: &'a mut Report,
    pub watch: &'a mut Written,
    /// The changes that need --force.
    pub risks: &'a mut Vec<String>,
}

pub struct Edited {
    /// There is at least one, and the chart that new resources get comes first.
    pub charts: Vec<Chart>,
    /// The charts that resources could get until now, which the CRD may have been generated from.
    pub earlier: Vec<Chart>,
}

impl Editor<'_> {
    pub async fn apply(mut self, change: &ChartChange) -> Result<Edited, Error> {
        let path = self.watch.chart_path().map(str::to_owned);
        let earlier = match (change, &path) {
            (ChartChange::Replace(_) | ChartChange::Version(_), None) => self.earlier_versions().await,
            _ => Vec::new(),
        };
        let charts = match (change, path) {
            (ChartChange::Replace(reference), Some(path)) => return self.replace_bundled(&path, reference).await,
            (ChartChange::Add(reference), _) => self.add_version(reference).await?,
            (ChartChange::Replace(reference), None) => self.replace_remote(reference).await?,
            (ChartChange::Version(version), None) => {
                self.watch.set_chart_keys(self.changes, &json!({"version": version}))?;
                self.current().await?
            }
            (ChartChange::Version(_), Some(_)) => {
                return Err(self.refusal("its chart is bundled, so --helm-chart-version needs --helm-chart"));
            }
            (ChartChange::None, _) => self.current().await?,
        };
        Ok(Edited { charts, earlier })
    }

    /// A repository that is gone can still be replaced, so a failure here only leaves more of the CRD as it is.
    async fn earlier_versions(&self) -> Vec<Chart> {
        let (helm, may_pin) = (self.watch.helm_version(), self.watch.may_pin());
        charts::covered(&self.watch.keys["chart"], helm, may_pin, &mut Report::default()).await.unwrap_or_default()
    }

    async fn current(&mut self) -> Result<Vec<Chart>, Error> {
        let helm = self.watch.helm_version();
        match self.watch.chart_path() {
            Some(path) => Ok(vec![charts::checked(&Chart::load(&self.changes.root().join(path))?, helm)?]),
            None => charts::covered(&self.watch.keys["chart"], helm, self.watch.may_pin(), self.report).await,
        }
    }

    async fn replace_bundled(mut self, path: &str, reference: &Reference) -> Result<Edited, Error> {
        let (vendored, chart) = self.fetch(reference).await?;
        let old_path = self.inside_project(path)?;
        // A chart that cannot be loaded any more can still be replaced.
        let old = Source::read(&old_path).ok();
        let replaced = old.clone().and_then(|files| files.load().ok());
        self.check_same_name(replaced.as_ref().map_or(chart.name(), Chart::name), &chart);
        let mut folder = path.to_owned();
        if old_path.is_file() {
            self.changes.set(path, None)?;
            folder = format!("helm-charts/{}", folder_name(chart.name())?);
            self.watch.set(self.changes, "chart", folder.as_str().into())?;
        } else if let Some(old) = &old {
            old.files().try_for_each(|(name, _)| self.changes.set(&format!("{path}/{name}"), None))?;
            self.note_leftovers(path, old);
        }
        for (name, content) in vendored.own.into_iter().chain(vendored.fetched) {
            self.changes.set(&format!("{folder}/{name}"), Some(content))?;
        }
        self.note_other_kinds(path)?;
        Ok(Edited { charts: vec![chart], earlier: Vec::from_iter(replaced) })
    }

    /// A file that the old .helmignore hid is the author's own, so it is not removed. But it may now be rendered.
    fn note_leftovers(&mut self, folder: &str, old: &Source) {
        let root = self.changes.root().join(folder);
        let templates = WalkDir::new(root.join("templates")).sort_by_file_name().into_iter().flatten();
        for file in templates.filter(|file| file.file_type().is_file()) {
            let name = file.path().strip_prefix(&root).unwrap_or(file.path()).display().to_string();
            if old.files().all(|(known, _)| known != name) {
                let note =
                    format!("{folder}/{name} was not part of the old chart. Delete it, or list it in .helmignore.");
                self.report.notes.push(note);
            }
        }
    }

    fn note_other_kinds(&mut self, path: &str) -> Result<(), Error> {
        let others = watches_file::find(self.changes, |other| other["kind"] != self.watch.keys["kind"])?;
        for other in others.iter().filter(|other| other.chart_path() == Some(path)) {
            let kind = text(&other.keys["kind"]);
            self.report
                .notes
                .push(format!("{kind} has the same chart, so run `helm-operator update api --kind {kind}` too."));
        }
        Ok(())
    }

    async fn replace_remote(&mut self, reference: &Reference) -> Result<Vec<Chart>, Error> {
        if self.folder_of_versions().is_some() && reference.in_repository()?.is_none() {
            return Err(self.refusal("its chart is a folder of versions; pass --keep-versions to add one"));
        }
        let found = Locator::default().find(reference).await?;
        let old_name = text(&self.watch.keys["chart"]["name"]).to_owned();
        self.check_same_name(&old_name, &found.chart);
        self.watch.set_chart_keys(self.changes, &charts::remote_keys(reference, &found.chart)?)?;
        self.current().await
    }

    /// The folder that holds the chart becomes its repository, so no file of the old versions moves.
    async fn add_version(&mut self, reference: &Reference) -> Result<Vec<Chart>, Error> {
        let parent = |path: &str| path.rsplit_once('/').map_or(".", |(parent, _)| parent).to_owned();
        let Some(repository) = self.watch.chart_path().map(parent).or_else(|| self.folder_of_versions()) else {
            return Err(self.refusal("its versions are in a remote repository already; leave out --keep-versions"));
        };
        self.inside_project(&repository)?;
        let (vendored, chart) = self.fetch(reference).await?;
        let (name, version) = (chart.name(), chart.version());
        let was_allowed = self.was_allowed()?;
        self.allow_pins()?;
        let mut kept = self.current().await?;
        if kept[0].name() != name {
            return Err(self.refusal(&format!("its chart is {}, so {name} cannot be a version of it", kept[0].name())));
        }
        if self.watch.chart_path().is_none() && kept.iter().any(|known| known.digest() == chart.digest()) {
            return Ok(kept);
        }
        if kept.iter().any(|known| known.version() == version) {
            return Err(
                self.refusal(&format!("it has the version {version} already; raise `version` in the new Chart.yaml"))
            );
        }
        let folder = format!("{repository}/{}", folder_name(&format!("{name}-{version}"))?);
        for (file, content) in vendored.own.into_iter().chain(vendored.fetched) {
            self.changes.create(&format!("{folder}/{file}"), content)?;
        }
        let allowed = format!("{} || {version}", was_allowed.as_deref().unwrap_or(kept[0].version()));
        self.watch
            .set_chart_keys(self.changes, &json!({"name": name, "repository": repository, "version": version}))?;
        self.watch.set_chart_keys(self.changes, &json!({"allowedVersions": allowed}))?;
        self.report.notes.push(format!(
            "Resources will move to {version}, unless the annotation helm-operator.rs/chart-version pins them to one of {allowed}."
        ));
        kept.insert(0, chart);
        Ok(kept)
    }

    /// What a resource may pin now. `None` for a bundled chart.
    fn was_allowed(&self) -> Result<Option<String>, Error> {
        let chart = &self.watch.keys["chart"];
        let written = chart.get("allowedVersions").or(chart.get("version"));
        let allowed = written.map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        match allowed {
            Some(allowed) if allowed.contains('@') => Err(self.refusal("its version has a digest; remove that first")),
            allowed => Ok(allowed),
        }
    }

    fn allow_pins(&mut self) -> Result<(), Error> {
        if self.watch.may_pin() {
            return Ok(());
        }
        let grants = items(&self.watch.keys["allow"]).iter().cloned().chain(["chart-version".into()]);
        self.watch.set(self.changes, "allow", grants.collect())
    }

    async fn fetch(&self, reference: &Reference) -> Result<(Vendored, Chart), Error> {
        let vendored = Vendored::new(&Locator::default().find(reference).await?).await?;
        let chart = charts::checked(&vendored.chart, self.watch.helm_version())?;
        Ok((vendored, chart))
    }

    fn folder_of_versions(&self) -> Option<String> {
        match Address::parse(self.watch.keys["chart"]["repository"].as_str()?) {
            Ok(Address::Folder(path)) => Some(path.display().to_string()),
            _ => None,
        }
    }

    fn check_same_name(&mut self, old: &str, new: &Chart) {
        if old != new.name() {
            self.risks.push(format!("the chart {old} would be replaced by another chart, {}", new.name()));
        }
    }

    /// Files are written and removed only below the project's own folder.
    fn inside_project(&self, path: &str) -> Result<std::path::PathBuf, Error> {
        if Path::new(path).is_absolute() || path.split('/').any(|part| part == "..") {
            return Err(self.refusal(&format!("its chart is at {path}, outside the project")));
        }
        Ok(self.changes.root().join(path))
    }

    fn refusal(&self, why: &str) -> Error {
        Error::CannotUpdate { kind: text(&self.watch.keys["kind"]).to_owned(), why: why.to_owned() }
    }
}
