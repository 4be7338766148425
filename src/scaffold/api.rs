//! `create api`: everything that one kind adds to a project.

use helm_chart::{Chart, HelmVersion, yaml};
use serde_json::Value;

use super::changes::Changes;
use super::names::{self, Api};
use super::project::Project;
use super::rbac::{Applied, Rules, Verb};
use super::vendor::{self, Vendored};
use super::watches_file::{self, Written};
use super::{Error, Report, argocd, charts, crd, role, templates, text};
use crate::repository::{Found, Locator, Reference};
use crate::watches::{KindDesign, TestPolicy};

/// The flags of `create api`.
pub struct NewApi {
    pub group: Option<String>,
    pub version: String,
    pub kind: Option<String>,
    /// `None` takes the built-in Nginx chart.
    pub source: Option<Reference>,
    /// Whether the operator fetches the chart, so that the project has no copy.
    pub is_remote: bool,
    /// `None` takes Helm 3, unless the chart needs Helm 4.
    pub helm_version: Option<HelmVersion>,
}

pub async fn add(changes: &mut Changes, new: &NewApi, report: &mut Report) -> Result<(), Error> {
    let project = Project::read(changes)?;
    let group = new.group.as_deref().unwrap_or(if new.source.is_some() { "charts" } else { "" });
    let named = |kind: &str| Api::new(group, &project.domain, &new.version, kind);
    // A bad flag is reported before anything is downloaded.
    let given = new.kind.as_deref().map(named).transpose()?;
    let found = match &new.source {
        Some(source) => Some(Locator::default().find(source).await?),
        None => None,
    };
    let api = match (given, &found) {
        (Some(api), _) => api,
        (None, Some(found)) => named(&names::camel_case(found.chart.name()))?,
        (None, None) => return Err(Error::NothingToCreate),
    };
    project.add(changes, &api)?;

    let mut addition = Addition { changes, report, api: &api, multigroup: project.multigroup };
    let watched = addition.watched()?;
    let (keys, charts) = addition.charts(new, found, watched.as_ref()).await?;
    let design = watched.as_ref().map(|watch| watch.design(addition.changes)).transpose()?.unwrap_or_default();
    watches_file::ship_schema(addition.changes, &design)?;
    if addition.crd_and_sample(&design, &charts)? == Crd::Extended && watched.is_some() {
        let note = format!("All versions of {} show the same objects, so its one watch serves this one too.", api.kind);
        addition.report.notes.push(note);
        return Ok(());
    }
    // An author may write the watch first, to get a CRD of its `api` from the start.
    if watched.is_none() {
        addition.watch(&keys, charts[0].helm_version())?;
    }
    let of_keys = watched.map(|watch| role::needs_of_keys(&watch.keys)).unwrap_or_default();
    addition.manager_rules(&charts, keys.as_str().unwrap_or("its chart"), design.tests, of_keys)?;
    addition.user_roles()?;
    addition.argocd_health()
}

#[derive(PartialEq)]
enum Crd {
    New,
    /// It had other versions.
    Extended,
}

struct Addition<'a> {
    changes: &'a mut Changes,
    report: &'a mut Report,
    api: &'a Api,
    multigroup: bool,
}

impl Addition<'_> {
    /// The watch that this kind has already.
    fn watched(&self) -> Result<Option<Written>, Error> {
        let is_ours = |watch: &Value| watch["group"] == self.api.group && watch["kind"] == self.api.kind;
        Ok(watches_file::find(self.changes, is_ours)?.into_iter().next())
    }

    /// The watch's key `chart`, and every version that it admits, newest first.
    async fn charts(
        &mut self,
        new: &NewApi,
        found: Option<Found>,
        watched: Option<&Written>,
    ) -> Result<(Value, Vec<Chart>), Error> {
        let helm = watched.map(Written::helm_version).or(new.helm_version);
        let (keys, helm, may_pin) = match (watched, &new.source, found) {
            (Some(watch), _, None) if watch.chart_path().is_none() => {
                (watch.keys["chart"].clone(), watch.helm_version(), watch.may_pin())
            }
            (Some(watch), ..) if watch.chart_path().is_none() || new.is_remote => {
                let chart = watch.chart_path().or(watch.keys["chart"]["name"].as_str()).unwrap_or_default().to_owned();
                return Err(Error::SecondChart { kind: self.api.kind.clone(), chart });
            }
            (None, Some(reference), Some(found)) if new.is_remote => {
                let helm =
                    charts::checked(&found.chart, helm.unwrap_or_else(|| self.helm_for(&found.chart)))?.helm_version();
                (charts::remote_keys(reference, &found.chart)?, helm, false)
            }
            (.., found) => {
                let (folder, chart) = self.bundle(found, watched.and_then(Written::chart_path), helm).await?;
                return Ok((folder.into(), vec![chart]));
            }
        };
        let charts = charts::covered(&keys, helm, may_pin, self.report).await?;
        Ok((keys, charts))
    }

    fn helm_for(&mut self, chart: &Chart) -> HelmVersion {
        let Some(error) = charts::needs_helm_4(chart) else { return HelmVersion::V3 };
        self.report.notes.push(format!(
            "The chart needs Helm 4, so its watch has `helmVersion: 4`, as with --helm-version 4. In Helm 3: {error}"
        ));
        HelmVersion::V4
    }

    /// Puts the chart into the project, unless it is there, and returns its folder.
    async fn bundle(
        &mut self,
        found: Option<Found>,
        watched: Option<&str>,
        helm: Option<HelmVersion>,
    ) -> Result<(String, Chart), Error> {
        let named = found.as_ref().map(|found| vendor::folder_name(found.chart.name())).transpose()?;
        let named = named.map(|name| format!("helm-charts/{name}"));
        let folder = match (watched, named) {
            (Some(chart), Some(named)) if chart != named => {
                return Err(Error::SecondChart { kind: self.api.kind.clone(), chart: chart.to_owned() });
            }
            (Some(chart), _) => chart.to_owned(),
            (None, named) => named.unwrap_or_else(|| format!("helm-charts/{}", self.api.singular())),
        };

        let path = self.changes.root().join(&folder);
        let is_present = path.is_file() || path.join("Chart.yaml").exists();
        let found = if is_present {
            let present = Chart::load(&path)?;
            let title = |chart: &Chart| format!("{} {}", chart.name(), chart.version());
            if let Some(wanted) = found.map(|found| title(&found.chart)).filter(|wanted| *wanted != title(&present)) {
                return Err(Error::OtherChart { folder, present: title(&present), wanted });
            }
            self.report.notes.push(format!("{folder} is there already, and is used as it is."));
            Found { chart: present, folder: Some(path) }
        } else if let Some(found) = found {
            found
        } else {
            let files: vendor::Files = templates::chart(&self.api.singular()).collect();
            Found { chart: vendor::load_files(&files)?, folder: None }
        };

        // The first check names files as the user knows them. The second covers fetched dependencies.
        found.chart.check().or_else(|error| found.chart.for_helm(HelmVersion::V4)?.check().map_err(|_| error))?;
        let vendored = Vendored::new(&found).await?;
        let chart = charts::checked(&vendored.chart, helm.unwrap_or_else(|| self.helm_for(&vendored.chart)))?;
        for (name, content) in vendored.own.into_iter().filter(|_| !is_present).chain(vendored.fetched) {
            self.changes.create(&format!("{folder}/{name}"), content)?;
        }
        Ok((folder, chart))
    }

    fn crd_and_sample(&mut self, design: &KindDesign, charts: &[Chart]) -> Result<Crd, Error> {
        let api = self.api;
        let file = format!("bases/{}_{}.yaml", api.group, api.plural);
        let path = format!("config/crd/{file}");
        let existing = self.document(&path)?;
        let version = crd::version(api, design, charts, existing.as_ref());
        if let Some(crd) = &existing {
            self.check_joins(crd, &path)?;
            self.append(&path, &["spec", "versions"], &version.yaml)?;
        } else {
            self.changes.create(&path, crd::definition(api, &version))?;
        }
        if version.abridged {
            let note = "The CRD leaves out the deepest keys or their descriptions, to stay small. It accepts them all.";
            self.report.notes.push(note.to_owned());
        }
        self.list("config/crd", &file, Some("crdkustomizeresource"))?;
        self.enable_crds()?;

        let parts = [api.short_group.clone(), api.version.clone(), api.singular()];
        let file = format!("{}.yaml", parts.join("_").trim_start_matches('_'));
        self.changes.create(&format!("config/samples/{file}"), crd::sample(api, design))?;
        self.report.sample = Some(format!("config/samples/{file}"));
        self.list("config/samples", &file, Some("manifestskustomizesamples"))?;
        Ok(if existing.is_some() { Crd::Extended } else { Crd::New })
    }

    /// Whether this version can be added to a CRD that has others.
    fn check_joins(&self, crd: &Value, path: &str) -> Result<(), Error> {
        let (api, spec) = (self.api, &crd["spec"]);
        if crd["apiVersion"] != "apiextensions.k8s.io/v1" {
            return Err(Error::malformed(path, "a version can only be added to a CRD of apiextensions.k8s.io/v1"));
        }
        if spec["names"]["kind"] != api.kind {
            let other = spec["names"]["kind"].as_str().unwrap_or("another kind").to_owned();
            return Err(Error::SameCrd { kind: api.kind.clone(), other, crd: api.crd_name() });
        }
        if spec["versions"].as_array().into_iter().flatten().any(|version| version["name"] == api.version) {
            return Err(Error::ApiExists(api.to_string()));
        }
        Ok(())
    }

    /// A project with no kind has `../crd` commented out, as there is no such folder yet.
    fn enable_crds(&mut self) -> Result<(), Error> {
        const DEFAULT: &str = "config/default/kustomization.yaml";
        let Some(before) = self.changes.read(DEFAULT)? else { return Ok(()) };
        let after = text::pattern(r"(?m)^( *)# ?(- \.\./crd\r?)$").replace(&before, "$1$2").into_owned();
        self.changes.edit(DEFAULT, after)
    }

    fn watch(&mut self, chart: &Value, helm: HelmVersion) -> Result<(), Error> {
        let chart = match chart.as_str() {
            Some(folder) => format!(" {}", text::scalar(folder)),
            None => format!("\n{}", text::indent(&yaml::to_string(chart), 4).trim_end()),
        };
        let mut context = templates::api_context(self.api);
        context.insert("chart", &chart);
        let mut entry = templates::render(include_str!("templates/watch.yaml.tera"), &context);
        if helm != HelmVersion::default() {
            entry += &format!("  helmVersion: {helm}\n");
        }
        self.append(watches_file::FILE, &[], &entry)
    }

    /// `chart` is what the comment in the role calls the charts.
    fn manager_rules(&mut self, charts: &[Chart], chart: &str, tests: TestPolicy, of_keys: Rules) -> Result<(), Error> {
        let api = self.api;
        let mut needed =
            role::needs(charts, &format!("{}-sample", api.singular()), Applied { crds: true, tests }, self.report);
        needed.extend(of_keys);
        let mut own = Rules::default();
        for part in ["", "/status", "/finalizers"] {
            own.add(&api.group, &format!("{}{part}", api.plural), Verb::MANAGE);
        }
        // Rules that another kind has as well are repeated, so that each kind's can be removed alone.
        let (own, of_chart) = (own.to_yaml(), needed.to_yaml());
        self.append(
            role::FILE,
            &["rules"],
            &format!("# {api}, and what {chart} can create or look up.\n{own}{of_chart}\n"),
        )?;
        role::note_delegation(&needed, self.report);
        Ok(())
    }

    fn user_roles(&mut self) -> Result<(), Error> {
        for (role, aggregate_to, purpose, verbs) in [
            ("admin", "admin", "may do anything with", format!("{}, deletecollection", Verb::join(Verb::MANAGE))),
            ("editor", "edit", "create, change and delete", Verb::join(Verb::MANAGE)),
            ("viewer", "view", "only read", Verb::join(Verb::FOLLOW)),
        ] {
            let mut context = templates::api_context(self.api);
            context.insert("purpose", &format!("For people who {purpose} {} resources.", self.api.kind));
            context.insert("name", &format!("{}-{role}-role", self.stem().replace('_', "-")));
            context.insert("aggregate_to", aggregate_to);
            context.insert("verbs", &verbs);
            let file = format!("{}_{role}_role.yaml", self.stem());
            let content = templates::render(include_str!("templates/user_role.yaml.tera"), &context);
            self.changes.create(&format!("config/rbac/{file}"), content)?;
            self.list("config/rbac", &file, None)?;
        }
        Ok(())
    }

    fn argocd_health(&mut self) -> Result<(), Error> {
        let path = format!("{}/{}_health.yaml", argocd::FOLDER, self.stem());
        self.changes.create(&path, argocd::health_check(&path, &self.api.group, &self.api.kind))
    }

    /// What the names of this kind's files start with.
    fn stem(&self) -> String {
        match self.api.short_group.as_str() {
            group if self.multigroup && !group.is_empty() => format!("{group}_{}", self.api.singular()),
            _ => self.api.singular(),
        }
    }

    /// Lists `file` in the kustomization of `folder`. With a `marker`, a missing kustomization is created.
    fn list(&mut self, folder: &str, file: &str, marker: Option<&str>) -> Result<(), Error> {
        let path = format!("{folder}/kustomization.yaml");
        match (self.document(&path)?, marker) {
            (Some(listed), _) if listed["resources"].as_array().is_some_and(|all| all.contains(&file.into())) => {
                return Ok(());
            }
            (None, Some(marker)) => {
                let mut context = tera::Context::new();
                context.insert("marker", marker);
                self.changes.create(
                    &path,
                    templates::render(include_str!("templates/list-kustomization.yaml.tera"), &context),
                )?;
            }
            _ => {}
        }
        self.append(&path, &["resources"], &format!("- {file}\n"))
    }

    fn append(&mut self, path: &str, list: &[&str], items: &str) -> Result<(), Error> {
        text::append_to_file(self.changes, path, list, items)
    }

    fn document(&self, path: &str) -> Result<Option<Value>, Error> {
        self.changes
            .read(path)?
            .map(|text| yaml::parse(&text).map_err(|error| Error::malformed(path, error)))
            .transpose()
    }
}
