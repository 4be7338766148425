//! Decides which of the operator's requests go wrong, and how.

use http::Method;

use super::server::Request;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RequestFault {
    pub failure: Failure,
    /// Whether reads neither count nor fail.
    pub only_writes: bool,
    /// This many requests succeed first.
    pub after: u32,
    pub count: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Failure {
    /// The server answers 500.
    Error,
    /// The server answers 429.
    Throttle,
    /// The connection breaks before the server has the request.
    Reset,
    /// The server never answers.
    Hang,
    /// The server does what was asked, and answers 500.
    AppliedWithError,
    /// The server does what was asked, and the connection breaks.
    AppliedWithReset,
    /// The server does what was asked, and the operator dies before it has the reply.
    AppliedWithCrash,
}

#[derive(Default)]
pub struct Network {
    pub faults: Vec<RequestFault>,
}

impl Network {
    /// Counts the request, and says whether it fails.
    pub fn failure_of(&mut self, request: &Request) -> Option<Failure> {
        let mut failure = None;
        for fault in self.faults.iter_mut().filter(|fault| !fault.only_writes || request.method != Method::GET) {
            if fault.after > 0 {
                fault.after -= 1;
            } else {
                fault.count -= 1;
                failure = Some(fault.failure);
            }
        }
        self.faults.retain(|fault| fault.count > 0);
        failure
    }
}
