//! Tries a login once before all of a job's items use it, since servers ban a client for a few wrong passwords.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use haul_core::address::Host;
use haul_core::cause::{Cause, CauseKind};
use haul_core::request::{ReplyKind, RequestError};
use tokio::sync::{Mutex, MutexGuard};

use super::login::Login;

/// How long a refused login fails its items without a request. It is as long as for a host that was given up.
const REFUSED_FOR: Duration = Duration::from_secs(30);
/// The gates are forgotten once there are this many, which bounds memory. Chosen, not measured.
const MAX_GATES: usize = 4096;

type HostLogin = (Host, Option<Login>);

/// A gate for each login at each host.
#[derive(Default)]
pub(crate) struct LoginGates(parking_lot::Mutex<HashMap<HostLogin, Arc<LoginGate>>>);

/// Lets requests through one at a time until the login has worked.
#[derive(Default)]
pub(crate) struct LoginGate(Mutex<LoginState>);

#[derive(Default)]
enum LoginState {
    #[default]
    Untried,
    Accepted,
    Refused {
        cause: Cause,
        until: Instant,
    },
}

/// Leave to send one request. It holds the gate shut if the request is to try the login.
pub(crate) struct LoginPass<'a>(Option<MutexGuard<'a, LoginState>>);

impl LoginGates {
    pub(crate) fn of(&self, host: &Host, login: Option<Login>) -> Arc<LoginGate> {
        let mut gates = self.0.lock();
        if gates.len() >= MAX_GATES {
            gates.clear();
        }
        gates.entry((host.clone(), login)).or_default().clone()
    }
}

impl LoginGate {
    /// Waits for any request that is trying the login, and fails if that was refused.
    pub(crate) async fn enter(&self) -> Result<LoginPass<'_>, Cause> {
        let state = self.0.lock().await;
        match &*state {
            LoginState::Accepted => Ok(LoginPass(None)),
            LoginState::Refused { cause, until } if Instant::now() < *until => Err(cause.clone()),
            LoginState::Untried | LoginState::Refused { .. } => Ok(LoginPass(Some(state))),
        }
    }
}

impl LoginPass<'_> {
    /// Learns from the request's result. If a login that has worked is refused, the cause is changed to say that the
    /// server is busy: FTP servers answer one connection too many with the code for a wrong password.
    pub(crate) fn handle_result(self, result: Result<&mut ReplyKind, &mut RequestError>) {
        let cause = match result {
            Ok(ReplyKind::Refused(error)) | Err(error) => Some(&mut error.cause),
            Ok(_) => None,
        };
        let kind = cause.as_deref().map(Cause::kind);
        match (self.0, cause) {
            (Some(mut state), Some(cause)) if kind == Some(CauseKind::Login) => {
                *state = LoginState::Refused { cause: cause.clone(), until: Instant::now() + REFUSED_FOR };
            }
            (Some(mut state), _) => {
                if matches!(kind, None | Some(CauseKind::NotFound | CauseKind::Denied | CauseKind::ServerFault)) {
                    *state = LoginState::Accepted;
                }
            }
            (None, Some(cause)) if kind == Some(CauseKind::Login) => {
                *cause = Cause::new(CauseKind::Busy, format!("one more connection was turned away: {cause}"));
            }
            (None, _) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    /// The kind of failure that a request ends with, if the server answers it with `answer`.
    fn ending(gate: &LoginGate, answer: CauseKind) -> CauseKind {
        let mut error = RequestError::from(Cause::from(answer));
        match gate.enter().now_or_never().unwrap() {
            Ok(pass) => pass.handle_result(Err(&mut error)),
            Err(cause) => return cause.kind(),
        }
        error.cause.kind()
    }

    #[test]
    fn a_wrong_password_is_tried_once() {
        let gate = LoginGate::default();
        let first = gate.enter().now_or_never().unwrap();
        assert!(gate.enter().now_or_never().is_none());
        drop(first);
        assert_eq!(ending(&gate, CauseKind::Broken), CauseKind::Broken);
        assert_eq!(ending(&gate, CauseKind::Login), CauseKind::Login);
        assert_eq!(ending(&gate, CauseKind::NotFound), CauseKind::Login);
    }

    #[test]
    fn a_login_that_has_worked_is_refused_only_by_a_busy_server() {
        let gate = LoginGate::default();
        assert_eq!(ending(&gate, CauseKind::NotFound), CauseKind::NotFound);
        let _beside = gate.enter().now_or_never().unwrap();
        assert_eq!(ending(&gate, CauseKind::Login), CauseKind::Busy);
    }
}
