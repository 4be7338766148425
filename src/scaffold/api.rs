//! `create api`: everything that one kind adds to a project.

use helm_chart::{Capabilities, Chart, Offline, Release, Request, yaml};
use serde_json::Value;

use super::changes::Changes;
use super::names::{self, Api};
use super::project::Project;
use super::rbac::{Needs, Rules, Verb};
use super::source::{self, Fetcher, Found, Source};
use super::{Error, Report, crd, templates, text};

const WATCHES: &str = "watches.yaml";
const ROLE: &str = "config/rbac/role.yaml";

/// The flags of `create api`.
pub struct NewApi {
    pub group: Option<String>,
    pub version: String,
    pub kind: Option<String>,
    /// `None` takes the built-in Nginx chart.
    pub source: Option<Source>,
}

pub async fn add(changes: &mut Changes, new: &NewApi, report: &mut Report) -> Result<(), Error> {
    let project = Project::read(changes)?;
    let group = new.group.as_deref().unwrap_or(if new.source.is_some() { "charts" } else { "" });
    let named = |kind: &str| Api::new(group, &project.domain, &new.version, kind);
    // A bad flag is reported before anything is downloaded.
    let given = new.kind.as_deref().map(named).transpose()?;
    let mut fetcher = Fetcher::new();
    let found = match &new.source {
        Some(source) => Some(fetcher.find(source).await?),
        None => None,
    };
    let api = match (given, &found) {
        (Some(api), _) => api,
        (None, Some(found)) => named(&names::camel_case(found.chart.name()))?,
        (None, None) => return Err(Error::NothingToCreate),
    };
    project.add(changes, &api)?;

    let mut addition = Addition { changes, report, api: &api, multigroup: project.multigroup };
    let watched = addition.watched_chart()?;
    let (folder, chart) = addition.chart(&mut fetcher, found, watched.as_deref()).await?;
    addition.crd_and_sample(&chart)?;
    if watched.is_some() {
        let note = format!("All versions of {} show the same objects, so its one watch serves this one too.", api.kind);
        addition.report.notes.push(note);
        return Ok(());
    }
    addition.watch(&folder)?;
    addition.manager_rules(&chart, &folder)?;
    addition.user_roles()?;
    addition.argocd_health()
}

struct Addition<'a> {
    changes: &'a mut Changes,
    report: &'a mut Report,
    api: &'a Api,
    multigroup: bool,
}

impl Addition<'_> {
    /// The chart of the watch that another version of this kind has.
    fn watched_chart(&self) -> Result<Option<String>, Error> {
        let watches = self.document(WATCHES)?.unwrap_or_default();
        let is_ours = |watch: &&Value| watch["group"] == self.api.group && watch["kind"] == self.api.kind;
        Ok(watches
            .as_array()
            .into_iter()
            .flatten()
            .find(is_ours)
            .and_then(|watch| watch["chart"].as_str())
            .map(str::to_owned))
    }

    /// Puts the chart into the project, unless it is there, and returns its folder.
    async fn chart(
        &mut self,
        fetcher: &mut Fetcher,
        found: Option<Found>,
        watched: Option<&str>,
    ) -> Result<(String, Chart), Error> {
        let named = found.as_ref().map(Found::folder_name).transpose()?.map(|name| format!("helm-charts/{name}"));
        let folder = match (watched.map(|chart| chart.trim_start_matches("./").trim_end_matches('/')), named) {
            (Some(chart), Some(named)) if chart != named => {
                return Err(Error::SecondChart { kind: self.api.kind.clone(), chart: chart.to_owned() });
            }
            (Some(chart), _) => chart.to_owned(),
            (None, named) => named.unwrap_or_else(|| format!("helm-charts/{}", self.api.singular())),
        };

        let path = self.changes.root().join(&folder);
        let is_present = path.is_file() || path.join("Chart.yaml").exists();
        let found = if is_present {
            let present = Chart::load(&path).map_err(source::Error::from)?;
            let title = |chart: &Chart| format!("{} {}", chart.name(), chart.version());
            if let Some(wanted) = found.map(|found| title(&found.chart)).filter(|wanted| *wanted != title(&present)) {
                return Err(Error::OtherChart { folder, present: title(&present), wanted });
            }
            self.report.notes.push(format!("{folder} is there already, and is used as it is."));
            Found { chart: present, folder: Some(path) }
        } else if let Some(found) = found {
            found
        } else {
            let files: source::Files = templates::chart(&self.api.singular()).collect();
            Found { chart: source::load_files(&files)?, folder: None }
        };

        // The first check names files as the user knows them. The second covers fetched dependencies.
        found.chart.check().map_err(source::Error::from)?;
        let vendored = fetcher.vendor(&found).await?;
        vendored.chart.check().map_err(source::Error::from)?;
        for (name, content) in vendored.own.into_iter().filter(|_| !is_present).chain(vendored.fetched) {
            self.changes.create(&format!("{folder}/{name}"), content)?;
        }
        Ok((folder, vendored.chart))
    }

    fn crd_and_sample(&mut self, chart: &Chart) -> Result<(), Error> {
        let api = self.api;
        let text =
            chart.files().find(|(name, _)| *name == "values.yaml").map(|(_, bytes)| String::from_utf8_lossy(bytes));
        let schema = chart.schema().and_then(|bytes| serde_json::from_slice(bytes).ok()).unwrap_or_default();
        let defaults = Value::Object(chart.values().clone());
        let values = crd::Values { defaults: &defaults, text: &text.unwrap_or_default(), schema: &schema };

        let file = format!("bases/{}_{}.yaml", api.group, api.plural);
        let path = format!("config/crd/{file}");
        let existing = self.document(&path)?;
        let version = crd::version(api, &values, existing.as_ref());
        if let Some(crd) = existing {
            self.check_joins(&crd, &path)?;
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
        self.changes.create(&format!("config/samples/{file}"), crd::sample(api, &values))?;
        self.report.sample = Some(format!("config/samples/{file}"));
        self.list("config/samples", &file, Some("manifestskustomizesamples"))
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

    fn watch(&mut self, folder: &str) -> Result<(), Error> {
        let mut context = templates::api_context(self.api);
        context.insert("chart", &text::scalar(folder));
        self.append(WATCHES, &[], &templates::render(include_str!("templates/watch.yaml.tera"), &context))
    }

    fn manager_rules(&mut self, chart: &Chart, folder: &str) -> Result<(), Error> {
        let api = self.api;
        let release = Release {
            name: format!("{}-sample", api.singular()),
            namespace: "default".into(),
            revision: 1,
            is_install: true,
        };
        let request = Request {
            release: &release,
            values: &Default::default(),
            capabilities: &Capabilities::default(),
            host: &Offline,
        };
        let rendered = chart.render(&request);
        if let Err(error) = &rendered {
            self.report
                .notes
                .push(format!("The chart does not render with its defaults, so the sample needs more: {error}"));
        }
        let mut needs = Needs::of(chart, rendered.ok().as_slice(), true);
        // This right only tells whether an unbound claim is healthy, so `check` does not demand it of older projects.
        if needs.rules.can(Verb::Create, "", "persistentvolumeclaims") {
            needs.rules.add("storage.k8s.io", "storageclasses", &[Verb::Get]);
        }

        let mut own = Rules::default();
        for part in ["", "/status", "/finalizers"] {
            own.add(&api.group, &format!("{}{part}", api.plural), Verb::MANAGE);
        }
        // Rules that another kind has as well are repeated, so that each kind's can be removed alone.
        let (own, of_chart) = (own.to_yaml(), needs.rules.to_yaml());
        self.append(
            ROLE,
            &["rules"],
            &format!("# {api}, and what {folder} can create or look up.\n{own}{of_chart}\n"),
        )?;

        if needs.rules.delegate() {
            self.report.notes.push(format!(
                "The chart creates roles or bindings, so {ROLE} has the verbs escalate or bind.\n\
                 With them, the operator and whoever controls the chart's roles through values can grant any right."
            ));
        }
        if !needs.unknown.is_empty() {
            let places: String = needs.unknown.iter().map(|(path, line)| format!("\n  {path}:{line}")).collect();
            self.report.notes.push(format!(
                "Only a render can tell which kinds these lines make. If your values use them, add rules to {ROLE}:{places}"
            ));
        }
        Ok(())
    }

    fn user_roles(&mut self) -> Result<(), Error> {
        for (role, purpose, verbs) in [
            ("admin", "may do anything with", format!("{}, deletecollection", Verb::join(Verb::MANAGE))),
            ("editor", "create, change and delete", Verb::join(Verb::MANAGE)),
            ("viewer", "only read", Verb::join(Verb::FOLLOW)),
        ] {
            let mut context = templates::api_context(self.api);
            context.insert("purpose", &format!("For people who {purpose} {} resources.", self.api.kind));
            context.insert("name", &format!("{}-{role}-role", self.stem().replace('_', "-")));
            context.insert("verbs", &verbs);
            let file = format!("{}_{role}_role.yaml", self.stem());
            let content = templates::render(include_str!("templates/user_role.yaml.tera"), &context);
            self.changes.create(&format!("config/rbac/{file}"), content)?;
            self.list("config/rbac", &file, None)?;
        }
        Ok(())
    }

    fn argocd_health(&mut self) -> Result<(), Error> {
        let path = format!("config/argocd/{}_health.yaml", self.stem());
        let mut context = templates::api_context(self.api);
        context.insert("path", &path);
        context.insert("health_key", &format!("{}_{}", self.api.group, self.api.kind));
        self.changes.create(&path, templates::render(include_str!("templates/argocd_health.yaml.tera"), &context))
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
        let before = self.changes.read(path)?.ok_or_else(|| Error::malformed(path, "the file is missing"))?;
        yaml::parse(&before).map_err(|error| Error::malformed(path, error))?;
        let name = if list.is_empty() { "the file".to_owned() } else { list.join(".") };
        let problem =
            || Error::malformed(path, format!("cannot add to it; make {name} a list with one `- item` per line"));
        self.changes.edit(path, text::append(&before, list, items).ok_or_else(problem)?)
    }

    fn document(&self, path: &str) -> Result<Option<Value>, Error> {
        self.changes
            .read(path)?
            .map(|text| yaml::parse(&text).map_err(|error| Error::malformed(path, error)))
            .transpose()
    }
}
