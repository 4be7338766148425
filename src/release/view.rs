//! A release as `status` and `diff` see it: with the user's own rights, and changing nothing.

use serde_json::Value;

use super::error::During;
use super::manifest::{self, Object};
use super::marks::Marks;
use super::record::{self, Head, Record};
use super::shape::{Shaper, Target};
use super::{Error, sources};
use crate::cluster::summary::{Metadata, Raw, Summary};
use crate::cluster::{Api, ClientOptions, Cluster, WatchScope, Write, credentials};
use crate::json;
use crate::owner::Location;
use crate::watches::{Ignored, SourceKind};

pub struct View<'a> {
    pub cluster: &'a Cluster,
    pub marks: Marks,
    pub ignored: &'a [Ignored],
}

/// An object that exists, as it is and as the operator would make it.
pub struct Comparison {
    pub summary: Summary,
    pub live: Value,
    pub wanted: Value,
}

/// The cluster that the environment names.
pub async fn connect() -> Result<Cluster, Box<dyn std::error::Error + Send + Sync>> {
    let api = Api::new(credentials::from_environment().await?, ClientOptions::default())?;
    Ok(Cluster::connect(api, WatchScope::EachNamespace, String::new()).await?)
}

/// The cluster that a release is in, unless that is `home`. `namespace` holds the Secret that names it.
pub async fn remote(home: &Cluster, namespace: &str, release: &Location) -> Result<Option<Cluster>, Error> {
    let Some(name) = &release.cluster else { return Ok(None) };
    let secret = sources::handle(SourceKind::Secret, namespace, name);
    let unusable = |why: String| Error::Source { what: secret.to_string(), why };
    let body =
        home.api.get(&secret).await.during("read", &secret)?.ok_or_else(|| unusable("it does not exist".into()))?;
    let config =
        credentials::from_secret(&sources::data(&secret, &body)?).await.map_err(|why| unusable(why.to_string()))?;
    let api = Api::new(config, ClientOptions::default()).during("connect with", &secret)?;
    Cluster::connect(api, WatchScope::EachNamespace, String::new()).await.map(Some).during("connect with", &secret)
}

/// By revision.
pub async fn heads(api: &Api, release: &Location) -> Result<Vec<Head>, Error> {
    let (query, mut heads) =
        (record::query(&release.namespace, format!("owner=helm,name={}", release.name)), Vec::new());
    let mut collect = |secret: &[u8]| heads.extend(Metadata::of(secret).ok().as_ref().and_then(Head::read));
    api.list(&query, &mut collect).await.during("list the records of", release)?;
    heads.sort_by_key(|head| head.revision);
    Ok(heads)
}

/// `None` if it has gone, or cannot be read.
pub async fn record(api: &Api, release: &Location, revision: u32) -> Result<Option<Record>, Error> {
    let secret = record::handle(release, revision);
    Ok(api.get(&secret).await.during("read", &secret)?.and_then(|body| Record::from_secret(&body).ok()))
}

impl View<'_> {
    pub fn objects(&self, record: &Record) -> Vec<Object> {
        manifest::locate(
            &manifest::salvage(&record.content().manifest),
            &self.cluster.discovery.catalog(),
            &self.marks.release.namespace,
        )
    }

    pub fn shaper(&self) -> Shaper<'_> {
        Shaper { ignored: self.ignored, marks: &self.marks }
    }

    /// `None` if the object does not exist. The server has the last word, by a dry run, where the user may ask for one.
    pub async fn compare(&self, target: &Target<'_>) -> Result<Option<Comparison>, Error> {
        let (api, handle) = (&self.cluster.api, &target.object.handle);
        let Some(body) = api.get(handle).await.during("read", handle)? else { return Ok(None) };
        let raw = Raw::parse(&body).during("decode", handle)?;
        let live: Value = serde_json::from_slice(&body).during("decode", handle)?;
        let schema = self.cluster.schema(&handle.resource).await.during("read the schema of", handle)?;
        let mut wanted = self.shaper().merged(target, &live, &schema);
        if wanted != live {
            match api.patch(handle, &json::merge_patch(&live, &wanted), Write::DryRun).await {
                Err(error) if error.is(403) => {}
                reply => wanted = serde_json::from_slice(&reply.during("update", handle)?).during("decode", handle)?,
            }
            // The object may have been written between the two requests.
            json::map_at(&mut wanted, &[])
                .extend(live.get("status").map(|status| ("status".to_owned(), status.clone())));
        }
        Ok(Some(Comparison { summary: raw.summary(&handle.resource), live, wanted }))
    }
}
