//! Which connection a request uses, and when there is another login.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use haul_core::address::Host;
use haul_core::cause::{Cause, CauseKind};
use haul_core::request::ConnectionUse;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::connection::Connection;
use crate::access::Login;
use crate::connect::{Dialer, IdlePool};

/// sshd starts to drop connections when ten have not logged in yet, counting those of other clients.
const LOGINS_AT_ONCE: u32 = 4;
/// If a request is given up after this much silence, its connection may be dead, and gets no further requests.
const SUSPECT_SILENCE: Duration = Duration::from_secs(1);

pub(super) type AccountKey = (Host, Login);

pub(super) struct Pool {
    accounts: Mutex<HashMap<AccountKey, Weak<Account>>>,
    idle: Arc<IdlePool<AccountKey, Arc<Connection>>>,
}

/// One login at one host, for as long as it has requests.
struct Account {
    key: AccountKey,
    idle: Arc<IdlePool<AccountKey, Arc<Connection>>>,
    logins: Semaphore,
    state: Mutex<AccountState>,
}

#[derive(Default)]
struct AccountState {
    in_use: Vec<InUse>,
    /// Whether the server has turned away one more connection, so that ranges share those that it took.
    is_capped: bool,
}

struct InUse {
    connection: Arc<Connection>,
    requests: usize,
    is_suspect: bool,
}

/// A request's share of a connection.
pub(super) struct Lease {
    pub(super) connection: Arc<Connection>,
    /// Whether the connection was opened for this request.
    pub(super) is_fresh: bool,
    wanted: ConnectionUse,
    account: Arc<Account>,
}

impl Pool {
    pub(super) fn new(dialer: &Dialer) -> Self {
        Self { accounts: Mutex::default(), idle: Arc::new(IdlePool::new(dialer)) }
    }

    /// Awaits `open` only if no connection has room.
    pub(super) async fn lease(
        &self,
        key: AccountKey,
        wanted: ConnectionUse,
        open: impl Future<Output = Result<Connection, Cause>>,
    ) -> Result<Lease, Cause> {
        let account = self.account(key);
        if let Some(lease) = account.find(wanted) {
            return Ok(lease);
        }
        // Requests that can share a connection wait for one login. Only the ranges of a file log in side by side.
        let turns = if wanted == ConnectionUse::Exclusive { 1 } else { LOGINS_AT_ONCE };
        let _turn = account.logins.acquire_many(turns).await;
        if let Some(lease) = account.find(wanted) {
            return Ok(lease);
        }
        match open.await {
            Ok(connection) => Ok(account.start_using(&mut account.state.lock(), Arc::new(connection), wanted).fresh()),
            Err(cause) => account.share_after_refusal(cause),
        }
    }

    fn account(&self, key: AccountKey) -> Arc<Account> {
        let mut accounts = self.accounts.lock();
        if let Some(account) = accounts.get(&key).and_then(Weak::upgrade) {
            return account;
        }
        let logins = Semaphore::new(LOGINS_AT_ONCE as usize);
        let account = Arc::new(Account { key: key.clone(), idle: self.idle.clone(), logins, state: Mutex::default() });
        accounts.insert(key, Arc::downgrade(&account));
        account
    }

    pub(super) fn close_idle(&self, now: Instant) {
        self.idle.close_stale(now);
        self.accounts.lock().retain(|_, account| account.strong_count() > 0);
    }
}

impl InUse {
    fn is_sound(&self) -> bool {
        !self.is_suspect && self.connection.channel.end_cause().is_none()
    }
}

impl Account {
    fn find(self: &Arc<Self>, wanted: ConnectionUse) -> Option<Lease> {
        let mut state = self.state.lock();
        if wanted == ConnectionUse::Shared || state.is_capped {
            let with_room = |used: &&mut InUse| used.is_sound() && used.requests < used.connection.most_open_files;
            if let Some(used) = state.in_use.iter_mut().filter(with_room).min_by_key(|used| used.requests) {
                used.requests += 1;
                return Some(Lease {
                    connection: used.connection.clone(),
                    is_fresh: false,
                    wanted,
                    account: self.clone(),
                });
            }
        }
        let idle = std::iter::from_fn(|| self.idle.take(&self.key)).find(|idle| idle.channel.end_cause().is_none())?;
        Some(self.start_using(&mut state, idle, wanted))
    }

    fn start_using(
        self: &Arc<Self>,
        state: &mut AccountState,
        connection: Arc<Connection>,
        wanted: ConnectionUse,
    ) -> Lease {
        state.in_use.push(InUse { connection: connection.clone(), requests: 1, is_suspect: false });
        Lease { connection, is_fresh: false, wanted, account: self.clone() }
    }

    /// Servers and firewalls limit the connections of one client, so a request makes do with those that work.
    fn share_after_refusal(self: &Arc<Self>, cause: Cause) -> Result<Lease, Cause> {
        let mut state = self.state.lock();
        if cause.kind() == CauseKind::HostKey || !state.in_use.iter().any(InUse::is_sound) {
            return Err(cause);
        }
        tracing::debug!(host = self.key.0.as_str(), %cause, "the server takes no further connection, so sharing those it has");
        state.is_capped = true;
        drop(state);
        self.find(ConnectionUse::Shared).ok_or_else(|| Cause::new(CauseKind::Busy, cause.to_string()))
    }
}

impl Lease {
    fn fresh(mut self) -> Self {
        self.is_fresh = true;
        self
    }

    fn index_in(&self, state: &AccountState) -> Option<usize> {
        state.in_use.iter().position(|used| Arc::ptr_eq(&used.connection, &self.connection))
    }

    /// This request's share of the bytes that its connection may read ahead.
    pub(super) fn read_ahead(&self) -> u64 {
        let state = self.account.state.lock();
        let requests = self.index_in(&state).map_or(1, |index| state.in_use[index].requests);
        self.connection.read_ahead.lock().window() / requests as u64
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let silence = self.connection.channel.silence();
        let mut state = self.account.state.lock();
        let Some(index) = self.index_in(&state) else { return };
        let used = &mut state.in_use[index];
        used.requests -= 1;
        used.is_suspect |= silence.is_some_and(|silence| silence >= SUSPECT_SILENCE);
        if used.requests > 0 {
            return;
        }
        let used = state.in_use.swap_remove(index);
        // A range is given up with reads in flight when its connection is slow, and the next range must not get that.
        let is_given_up = self.wanted == ConnectionUse::Exclusive && silence.is_some();
        if used.is_sound() && !is_given_up {
            self.account.idle.keep(self.account.key.clone(), used.connection);
        }
    }
}
