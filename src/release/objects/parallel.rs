//! Runs the requests for many objects in parallel, and retries a request that lost a race.

use crate::release::error::Error;

/// How often a write is tried while it fails with a conflict.
const MAX_ATTEMPTS: usize = 5;
/// How many objects of one release have a request in flight at once.
const MAX_PARALLEL: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Attempt {
    First,
    /// An earlier attempt conflicted, so what was known about the object is out of date.
    Retry,
}

/// Runs `work` on neighbouring items of the same group in parallel, and on the groups in order. After an error, the
/// requests in flight are finished and no more are started.
pub async fn in_groups<'i, I, T, F: Future<Output = Result<T, Error>>>(
    items: &'i [I],
    is_same_group: impl Fn(&I, &I) -> bool,
    work: impl Fn(&'i I) -> F,
) -> Result<Vec<T>, Error> {
    let batches: Vec<&[I]> = items.chunk_by(is_same_group).flat_map(|group| group.chunks(MAX_PARALLEL)).collect();
    let mut results = Vec::with_capacity(items.len());
    for batch in batches {
        let started: Vec<F> = batch.iter().map(&work).collect();
        for result in futures::future::join_all(started).await {
            results.push(result?);
        }
    }
    Ok(results)
}

pub async fn retry_on_conflict<T, F: Future<Output = Result<T, Error>>>(
    attempt: impl Fn(Attempt) -> F,
) -> Result<T, Error> {
    let mut result = attempt(Attempt::First).await;
    for _ in 1..MAX_ATTEMPTS {
        if !result.as_ref().is_err_and(|error| error.is(409)) {
            break;
        }
        result = attempt(Attempt::Retry).await;
    }
    result
}
