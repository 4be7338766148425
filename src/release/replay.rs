//! Renders a chart again with the generated values of a stored revision. Nothing here writes to the cluster.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::SignedDuration;

use super::compare::{Hooks, Likeness, counterparts, is_identical};
use super::desired::Desired;
use super::error::Error;
use super::generated::{self, Counterparts};
use super::host::Variation;
use super::render::{RenderOptions, RenderedRelease, Renderer};
use crate::cluster::{ApiContext, ObjectId};
use crate::json;
use crate::memory::{self, Reserved, Shortage};
use crate::redact::Redactor;
use crate::resource::Status;
use crate::storage::{Content, Record};
use crate::sync::offload_if;

/// How far the clock is moved for a render that must differ. It changes every field of a date, from the second to the year.
pub const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(((400 * 24 + 13) * 60 + 17) * 60 + 19);
/// One call's result can be the argument of the next, as a CA is for a certificate. Each round settles one such level.
const MAX_ROUNDS: usize = 3;
/// If a call has two results, this many renders all get the same one once in ten million times.
const MAX_SAMPLES: usize = 24;

/// A render that shows a stored revision to be what the chart renders now.
pub struct Match {
    pub rendered: RenderedRelease,
    pub hooks: Hooks,
    /// Whether the render has the revision's generated values too.
    pub is_exact: bool,
}

/// Renders with the draws of `earlier`. It leaves in `options` what that took, for further renders.
pub async fn render_like(
    renderer: &Renderer<'_>,
    desired: &Desired,
    options: &mut RenderOptions,
    earlier: &Content,
    redactor: &mut Redactor,
) -> Result<RenderedRelease, Error> {
    options.variation.replay.clone_from(&earlier.draws);
    let mut rendered = render_keeping_own(renderer, desired, options, earlier, redactor).await?;
    for _ in 0..MAX_ROUNDS {
        let Some(replay) = rendered.drawn.rematch() else { break };
        options.variation.replay = replay;
        drop(rendered);
        rendered = renderer.render(desired, options, redactor).await?;
    }
    Ok(rendered)
}

/// A chart may render a Secret only while `lookup` does not find it, or fail if it does. Such a render would have the
/// Secret pruned, so the chart is rendered as it was before that object existed.
async fn render_keeping_own(
    renderer: &Renderer<'_>,
    desired: &Desired,
    options: &mut RenderOptions,
    earlier: &Content,
    redactor: &mut Redactor,
) -> Result<RenderedRelease, Error> {
    let plain = renderer.render(desired, options, redactor).await;
    let hidden: Vec<ObjectId> = match &plain {
        Ok(plain) if plain.looked_up.is_empty() || is_identical(&plain.content, earlier) => Vec::new(),
        Ok(plain) => {
            let looked_up: HashSet<&ObjectId> = plain.looked_up.iter().collect();
            let still_rendered: HashSet<ObjectId> = renderer.ids_of(&plain.content).await?.into_iter().collect();
            let is_dropped = |id: &ObjectId| looked_up.contains(id) && !still_rendered.contains(id);
            renderer.ids_of(earlier).await?.into_iter().filter(is_dropped).collect()
        }
        Err(Error::Render(_)) if renderer.has_looked_up() => renderer.ids_of(earlier).await?,
        Err(_) => Vec::new(),
    };
    if hidden.is_empty() {
        return plain;
    }
    options.variation.hidden.clone_from(&hidden);
    let hidden: HashSet<ObjectId> = hidden.into_iter().collect();
    match renderer.render(desired, options, redactor).await {
        Ok(as_before) if renderer.ids_of(&as_before.content).await?.iter().any(|id| hidden.contains(id)) => {
            Ok(as_before)
        }
        // The chart has dropped those objects for another reason, or it needs to find them.
        Ok(_) | Err(Error::Render(_)) => {
            options.variation.hidden.clear();
            plain
        }
        Err(error) => Err(error),
    }
}

/// Renders again with the values that existing objects have in the places of the fresh ones. `pair` finds those objects.
pub async fn render_recovering(
    renderer: &Renderer<'_>,
    desired: &Desired,
    options: &mut RenderOptions,
    mut rendered: RenderedRelease,
    pair: impl Fn(&RenderedRelease) -> Result<Reserved<Vec<Counterparts>>, Shortage>,
    redactor: &mut Redactor,
) -> Result<RenderedRelease, Error> {
    let fresh_calls = |rendered: &RenderedRelease| rendered.drawn.calls().iter().filter(|call| call.is_fresh).count();
    for _ in 0..MAX_ROUNDS {
        let pairs = pair(&rendered).context("compare", "the release's objects")?;
        let Some(replay) = generated::recover(&rendered.drawn, &pairs) else { break };
        options.variation.replay = replay;
        let fresh_before = fresh_calls(&rendered);
        drop((pairs, rendered));
        rendered = renderer.render(desired, options, redactor).await?;
        if fresh_calls(&rendered) == fresh_before {
            break;
        }
    }
    Ok(rendered)
}

/// `None` if the chart no longer renders the revision, so that it needs an upgrade.
pub async fn compare(
    renderer: &Renderer<'_>,
    desired: &Desired,
    record: &Record,
    status: &Status,
    redactor: &mut Redactor,
) -> Result<Option<Match>, Error> {
    let stored = record.content();
    let mut options = RenderOptions::like(record);
    let mut rendered = render_like(renderer, desired, &mut options, stored, redactor).await?;
    let mut exact = likeness_of(renderer, stored, vec![rendered.content.clone()]).await?;
    let mut likeness = exact;
    if !exact.is_complete()
        && stored.draws.is_empty()
        && rendered.drawn.has_fresh()
        && renders_like_stored_values(renderer, desired, record, &rendered, &options, redactor).await?
    {
        // Sampling alone would overlook a changed host in a URL that also has a password.
        let stored_documents = renderer.all_documents(stored).await?;
        let pair = |rendered: &RenderedRelease| {
            let objects = rendered.objects.iter().map(|object| &object.document);
            counterparts(objects.chain(rendered.hooks.iter().flatten()), &stored_documents, renderer.memory())
        };
        rendered = render_recovering(renderer, desired, &mut options, rendered, pair, redactor).await?;
        exact = likeness_of(renderer, stored, vec![rendered.content.clone()]).await?;
        likeness = exact;
        if !exact.is_complete() && rendered.drawn.has_fresh() {
            likeness = sample(renderer, desired, stored, &rendered, options, redactor).await?;
        }
    }
    let hooks = likeness.keep(status.is_verified(record));
    Ok(hooks.map(|hooks| Match { rendered, hooks, is_exact: likeness == exact }))
}

pub async fn likeness_of(
    renderer: &Renderer<'_>,
    stored: &Arc<Content>,
    renders: Vec<Content>,
) -> Result<Likeness, Error> {
    let (stored, memory) = (stored.clone(), renderer.memory().clone());
    let is_slow = !renders.iter().any(|render| is_identical(render, &stored));
    let likeness = offload_if(is_slow, move || Likeness::of(&stored, &renders, &memory)).await;
    Ok(likeness.context("compare", "the release's objects")?)
}

/// Whether the record's own values give the same render as the wanted ones. If they do not, a password that the user has
/// just removed from the values could pass for a generated one.
async fn renders_like_stored_values(
    renderer: &Renderer<'_>,
    desired: &Desired,
    record: &Record,
    rendered: &RenderedRelease,
    options: &RenderOptions,
    redactor: &mut Redactor,
) -> Result<bool, Error> {
    let content = record.content().clone();
    let size = json::tree_size(content.config.get());
    let _values = renderer.memory().reserve(size).context("read", "the stored values")?;
    let values = offload_if(memory::is_slow(size), move || content.values()).await;
    if values == *desired.values {
        return Ok(true);
    }
    let mut options = options.clone();
    options.variation.replay = rendered.drawn.repeating(|_| true);
    match renderer.render(&desired.with_values(values), &options, redactor).await {
        Ok(with_stored) => Ok(is_identical(&with_stored.content, &rendered.content)),
        Err(error) if error.is_inconclusive() => Err(error),
        Err(_) => Ok(false),
    }
}

/// Draws the fresh values of `first` anew until those explain every difference from `stored`, or no further render could.
async fn sample(
    renderer: &Renderer<'_>,
    desired: &Desired,
    stored: &Arc<Content>,
    first: &RenderedRelease,
    mut options: RenderOptions,
    redactor: &mut Redactor,
) -> Result<Likeness, Error> {
    let may_agree_by_chance = first.drawn.calls().iter().any(|call| call.has_few_results());
    let mut others: Vec<Content> = Vec::new();
    let mut likeness = likeness_of(renderer, stored, vec![first.content.clone()]).await?;
    options.variation =
        Variation { clock_skew: CLOCK_SKEW, replay: first.drawn.repeating(|call| !call.is_fresh), ..options.variation };
    for _ in 0..if may_agree_by_chance { MAX_SAMPLES } else { 1 } {
        let next = renderer.render(desired, &options, redactor).await?.content;
        if !others.iter().any(|other| is_identical(other, &next)) {
            others.push(next);
            likeness = likeness_of(renderer, stored, others.iter().chain([&first.content]).cloned().collect()).await?;
        }
        if likeness.is_complete() {
            break;
        }
        // The first sample has shown where passwords and keys go, and keys are slow to generate.
        options.variation.replay = first.drawn.repeating(|call| !call.is_fresh || !call.has_few_results());
    }
    Ok(likeness)
}
