//! Parses manifests and hooks, and resolves their documents to objects in the release's cluster.

use std::sync::Arc;

use super::secrets::register_secrets;
use super::{Renderer, SECRETS};
use crate::cluster::{ApiContext, ApiResource, Catalog, ObjectId};
use crate::manifest::{self, Document, Object};
use crate::redact::Redactor;
use crate::release::error::Error;
use crate::storage::{Content, Record};

impl Renderer<'_> {
    /// `origin` names the text in errors where it has no `# Source:` lines.
    pub async fn parse(&self, manifest: &str, origin: &str) -> Result<Vec<Document>, Error> {
        Ok(self.parser.parse(manifest, origin).await.context("parse", "the manifest")??)
    }

    /// Parses a stored manifest and skips its invalid documents, which must not block an uninstall.
    pub async fn parse_lossy(&self, manifest: &str) -> Result<Vec<Document>, Error> {
        Ok(self.parser.parse_lossy(manifest).await.context("parse", "the manifest")?)
    }

    /// The valid documents of each hook.
    pub async fn hook_documents(&self, content: &Content) -> Result<Vec<Vec<Document>>, Error> {
        let mut hooks = Vec::with_capacity(content.hooks.len());
        for hook in &content.hooks {
            hooks.push(self.parse_lossy(&hook.manifest).await?);
        }
        Ok(hooks)
    }

    /// The valid documents of a stored revision's manifest.
    pub async fn documents_of(&self, record: &Record, redactor: &mut Redactor) -> Result<Vec<Document>, Error> {
        let content = record.content();
        let documents = self.parse_lossy(&content.manifest).await?;
        self.register_secrets(content, &documents, &self.hook_documents(content).await?, redactor).await?;
        Ok(documents)
    }

    pub(super) async fn register_secrets(
        &self,
        content: &Content,
        documents: &[Document],
        hooks: &[Vec<Document>],
        redactor: &mut Redactor,
    ) -> Result<(), Error> {
        let secret_hooks = content.hooks.iter().zip(hooks).filter(|(hook, _)| hook.manifest.contains("Secret"));
        let all: Vec<&Document> = documents.iter().chain(secret_hooks.flat_map(|(_, documents)| documents)).collect();
        Ok(register_secrets(redactor, content, &all, self.memory()).await.context("mask", SECRETS)?)
    }

    /// The objects of a stored revision whose kinds still exist. It fails if the cluster cannot tell that of one.
    pub async fn objects_of(&self, record: &Record, redactor: &mut Redactor) -> Result<Vec<Object>, Error> {
        self.resolve_stored(&self.documents_of(record, redactor).await?).await
    }

    /// Like `objects_of`, but it leaves out the objects of an API that is down. So it does not show that any is gone.
    pub async fn served_objects_of(&self, record: &Record, redactor: &mut Redactor) -> Result<Vec<Object>, Error> {
        let documents = self.documents_of(record, redactor).await?;
        let catalog = self.catalog_for(&documents).await?;
        Ok(manifest::resolve_stored(&documents, &catalog, &self.options.location().namespace))
    }

    /// Like `manifest::resolve_stored`, but it leaves out only documents whose kinds the cluster says are gone.
    pub async fn resolve_stored(&self, documents: &[Document]) -> Result<Vec<Object>, Error> {
        let catalog = self.catalog_for(documents).await?;
        for document in documents {
            catalog.find_stored(&document.api_version, &document.kind)?;
        }
        Ok(manifest::resolve_stored(documents, &catalog, &self.options.location().namespace))
    }

    /// The valid documents of a revision's manifest and hooks.
    pub async fn all_documents(&self, content: &Content) -> Result<Vec<Document>, Error> {
        let mut documents = self.parse_lossy(&content.manifest).await?;
        documents.extend(self.hook_documents(content).await?.into_iter().flatten());
        Ok(documents)
    }

    /// The ids of a revision's objects and hooks.
    pub async fn ids_of(&self, content: &Content) -> Result<Vec<ObjectId>, Error> {
        Ok(self.ids_in(&self.all_documents(content).await?))
    }

    pub(super) fn ids_in(&self, documents: &[Document]) -> Vec<ObjectId> {
        let objects = manifest::resolve_stored(documents, &self.catalog(), &self.options.location().namespace);
        objects.iter().map(Object::id).collect()
    }

    /// Reads discovery again if the cached catalog lacks a kind of these documents.
    async fn catalog_for(&self, documents: &[Document]) -> Result<Arc<Catalog>, Error> {
        let cached = self.catalog();
        if documents.iter().all(|document| cached.serves(&document.api_version, &document.kind)) {
            return Ok(cached);
        }
        self.fresh_catalog().await
    }

    /// Resolves documents that are about to be applied. `defined` holds the kinds that the release itself will define.
    pub async fn resolve(&self, documents: &[Document], defined: &[Arc<ApiResource>]) -> Result<Vec<Object>, Error> {
        let catalog = self.catalog_for(documents).await?;
        let mut objects = Vec::with_capacity(documents.len());
        for document in documents {
            let Some(resource) = manifest::find_resource(document, &catalog, defined) else {
                catalog.has_api(&format!("{}/{}", document.api_version, document.kind))?;
                return Err(Error::unserved(document));
            };
            objects.push(document.resolve(resource, &self.options.location().namespace));
        }
        Ok(objects)
    }
}
