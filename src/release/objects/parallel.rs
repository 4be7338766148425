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

/// What `try_all` has achieved.
pub struct Tried<'i, I, T> {
    pub done: Vec<(&'i I, T)>,
    /// Why the others are not done.
    pub error: Option<Error>,
}

impl<'i, I, T> Tried<'i, I, T> {
    pub fn into_result(self) -> Result<Vec<(&'i I, T)>, Error> {
        self.error.map_or(Ok(self.done), Err)
    }
}

/// Reads something for each item, a few at a time. It stops at the first error.
pub async fn read_all<'i, I, T, F: Future<Output = Result<T, Error>>>(
    items: &'i [I],
    read: impl Fn(&'i I) -> F,
) -> Result<Vec<T>, Error> {
    let mut results = Vec::with_capacity(items.len());
    for batch in items.chunks(MAX_PARALLEL) {
        let started: Vec<F> = batch.iter().map(&read).collect();
        for result in futures::future::join_all(started).await {
            results.push(result?);
        }
    }
    Ok(results)
}

/// Runs `work` on neighbouring items of the same group in parallel, and on the groups in order.
///
/// One failure does not stop the others, because a later write may be the one that mends its cause. The items that
/// failed are then tried once more.
pub async fn try_all<'i, I, T, F: Future<Output = Result<T, Error>>>(
    items: &'i [I],
    is_same_group: impl Fn(&I, &I) -> bool,
    work: impl Fn(&'i I) -> F,
) -> Tried<'i, I, T> {
    let mut done = Vec::with_capacity(items.len());
    let mut left: Vec<&I> = items.iter().collect();
    let mut errors = Vec::new();
    for _ in 0..2 {
        let round = std::mem::take(&mut left);
        let batches: Vec<&[&I]> =
            round.chunk_by(|a, b| is_same_group(a, b)).flat_map(|group| group.chunks(MAX_PARALLEL)).collect();
        let mut has_gone_on = false;
        errors.clear();
        for batch in batches {
            let earlier_errors = errors.len();
            let started: Vec<F> = batch.iter().map(|item| work(item)).collect();
            for (item, result) in batch.iter().zip(futures::future::join_all(started).await) {
                match result {
                    Ok(value) => {
                        has_gone_on |= !left.is_empty();
                        done.push((*item, value));
                    }
                    Err(error) => {
                        left.push(item);
                        errors.push(error);
                    }
                }
            }
            if let Some(at) = (earlier_errors..errors.len()).find(|at| errors[*at].is_server_wide()) {
                return Tried { done, error: Some(errors.swap_remove(at)) };
            }
        }
        if !has_gone_on {
            break;
        }
    }
    // A rejection may follow from a transient error, as when a namespace could not be created. That must not fail the step.
    Tried { done, error: errors.into_iter().min_by_key(|error| !error.class().is_transient()) }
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

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;
    use crate::cluster::fake::request_error;

    #[tokio::test]
    async fn every_item_is_tried_and_those_that_failed_once_more() {
        // Each item has the codes of its tries, where 0 is a success.
        let cases: [(_, &[&[u16]], &[usize], _); 6] = [
            ("all succeed", &[&[0], &[0]], &[0, 1], None),
            ("a later write mends the first", &[&[500, 0], &[0]], &[0, 1, 0], None),
            ("it fails again", &[&[422, 422], &[0]], &[0, 1, 0], Some(422)),
            ("nothing has changed since the last failed", &[&[0], &[422]], &[0, 1], Some(422)),
            ("a transient error goes before a rejection", &[&[404], &[503]], &[0, 1], Some(503)),
            ("the server is overloaded", &[&[429], &[0]], &[0], Some(429)),
        ];
        for (name, codes, expected_tries, expected_error) in cases {
            let tries = RefCell::new(Vec::new());
            let items: Vec<usize> = (0..codes.len()).collect();
            let work = async |item: &usize| {
                let earlier = tries.borrow().iter().filter(|tried| *tried == item).count();
                tries.borrow_mut().push(*item);
                match codes[*item][earlier] {
                    0 => Ok(()),
                    code => Err(request_error(code).into()),
                }
            };
            let error = try_all(&items, |_, _| false, work).await.error;
            assert_eq!(tries.into_inner(), expected_tries, "{name}");
            assert_eq!(error.and_then(|error| Some(error.request()?.source.status()?.code)), expected_error, "{name}");
        }
    }
}
