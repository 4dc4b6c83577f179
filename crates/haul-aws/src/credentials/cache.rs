//! Keeps the keys of a source, and fetches new ones before they expire.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use parking_lot::Mutex;
use tracing::debug;

use super::chain::choose;
use super::issued::Issued;
use super::source::Source;
use crate::endpoint::Provider;
use crate::error::Error;
use crate::runtime::RUNTIME;
use crate::settings::Settings;

/// How long before they expire new keys are fetched. EC2 has them ready at least this early.
const REFRESH_MARGIN: Duration = Duration::from_secs(5 * 60);
/// How long before they expire keys are no longer used, since a request takes time and clocks differ.
const EXPIRY_MARGIN: Duration = Duration::from_secs(30);
/// The least time between two fetches, for a source that is away or hands out expired keys. Chosen, not measured.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// How long a refusal stands, so that a long list does not ask once for each item. Chosen, not measured.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(30);

/// The credentials that are in use. A source, a sink and a queue share theirs, so that a program runs only once.
static IN_USE: Mutex<Vec<Weak<Credentials>>> = Mutex::new(Vec::new());

/// The credentials of one source.
pub struct Credentials {
    source: Arc<Source>,
    state: Arc<Mutex<State>>,
    /// Held during a fetch.
    fetching: Arc<tokio::sync::Mutex<()>>,
}

/// Times are those of the wall clock, which goes on while a machine sleeps.
#[derive(Default)]
struct State {
    held: Option<HeldKeys>,
    failure: Option<Error>,
    /// No fetch starts before this time.
    paused_until: Option<SystemTime>,
}

struct HeldKeys {
    keys: Arc<AwsCredential>,
    refresh_at: Option<SystemTime>,
    usable_until: Option<SystemTime>,
}

impl HeldKeys {
    fn new(issued: Issued, now: SystemTime) -> Self {
        let life = issued.expires_at.map(|expires_at| expires_at.duration_since(now).unwrap_or_default());
        // Keys with a short life get margins to match.
        let before_end = |margin: Duration, share: u32| life.map(|life| now + life - margin.min(life / share));
        Self {
            keys: issued.keys,
            refresh_at: before_end(REFRESH_MARGIN, 2),
            usable_until: before_end(EXPIRY_MARGIN, 4),
        }
    }
}

impl State {
    fn is_fetch_due(&self, now: SystemTime) -> bool {
        let is_stale = self.held.as_ref().is_none_or(|held| held.refresh_at.is_some_and(|at| now >= at));
        is_stale && self.paused_until.is_none_or(|until| now >= until)
    }

    fn usable_keys(&self, now: SystemTime) -> Option<Arc<AwsCredential>> {
        let held = self.held.as_ref()?;
        held.usable_until.is_none_or(|until| now < until).then(|| held.keys.clone())
    }

    /// What the last fetch brought. Keys that look expired are tried, since the clock may be what is wrong.
    fn last_result(&self) -> Result<Arc<AwsCredential>, Error> {
        match (&self.failure, &self.held) {
            (Some(failure), _) => Err(failure.clone()),
            (None, Some(held)) => Ok(held.keys.clone()),
            (None, None) => Err(Error::NoCredentials),
        }
    }

    fn handle_fetched(&mut self, now: SystemTime, fetched: Result<Issued, Error>) {
        let is_refused = matches!(fetched, Err(Error::Setting(_) | Error::NoCredentials)) && self.held.is_none();
        self.paused_until = Some(now + if is_refused { PAUSE_AFTER_REFUSAL } else { SHORTEST_PAUSE });
        match fetched {
            Ok(issued) => {
                self.held = Some(HeldKeys::new(issued, now));
                self.failure = None;
            }
            Err(error) => self.failure = Some(error),
        }
    }
}

impl Credentials {
    /// Chooses the source for a service that `provider` runs. It is asked only when keys are wanted.
    pub fn find(settings: &Settings, provider: Provider) -> Result<Arc<Self>, Error> {
        let source = choose(settings, provider)?;
        let mut in_use = IN_USE.lock();
        in_use.retain(|credentials| credentials.strong_count() > 0);
        if let Some(shared) = in_use.iter().filter_map(Weak::upgrade).find(|shared| *shared.source == source) {
            return Ok(shared);
        }
        debug!(source = source.name(), profile = settings.profile_name, "found AWS credentials");
        let mut state = State::default();
        if let Source::Keys(issued) = &source {
            state.held = Some(HeldKeys::new(issued.clone(), SystemTime::now()));
        }
        let state = Arc::new(Mutex::new(state));
        let credentials = Arc::new(Self { source: Arc::new(source), state, fetching: Arc::default() });
        in_use.push(Arc::downgrade(&credentials));
        Ok(credentials)
    }

    /// Whether they are those of an EC2 machine's role, which is the last guess and may well not be there.
    pub fn is_instance_role(&self) -> bool {
        matches!(*self.source, Source::Instance { .. })
    }

    /// Keys that are good now. It waits only if there are none: those that expire soon are refreshed in the background.
    pub async fn keys(&self) -> Result<Arc<AwsCredential>, Error> {
        let now = SystemTime::now();
        let (usable, is_fetch_due) = {
            let state = self.state.lock();
            (state.usable_keys(now), state.is_fetch_due(now))
        };
        if let Some(keys) = usable {
            if is_fetch_due && let Ok(turn) = self.fetching.clone().try_lock_owned() {
                self.spawn_fetch(turn);
            }
            return Ok(keys);
        }
        if is_fetch_due {
            let turn = self.fetching.clone().lock_owned().await;
            // It fails only if the task has panicked, which leaves the last result as it was.
            let _ = self.spawn_fetch(turn).await;
        }
        self.state.lock().last_result()
    }

    /// The same for a caller that blocks, on any thread.
    pub fn wait_for_keys(&self) -> Result<Arc<AwsCredential>, Error> {
        pollster::block_on(tokio::task::unconstrained(self.keys()))
    }

    /// Notes that a service has called `keys` expired, so that their source is asked again.
    pub fn handle_expired(&self, keys: &Arc<AwsCredential>) {
        if matches!(*self.source, Source::Keys(_)) {
            return;
        }
        let mut state = self.state.lock();
        if let Some(held) = state.held.as_mut().filter(|held| Arc::ptr_eq(&held.keys, keys)) {
            held.refresh_at = Some(SystemTime::UNIX_EPOCH);
            held.usable_until = Some(SystemTime::UNIX_EPOCH);
        }
    }

    /// Fetches keys unless another caller has done so meanwhile. The task goes on if its caller is cancelled.
    fn spawn_fetch(&self, turn: tokio::sync::OwnedMutexGuard<()>) -> tokio::task::JoinHandle<()> {
        let source = self.source.clone();
        let state = self.state.clone();
        RUNTIME.spawn(async move {
            let _turn = turn;
            if !state.lock().is_fetch_due(SystemTime::now()) {
                return;
            }
            let mut fetched = source.fetch().await;
            if let Err(error) = &fetched {
                debug!(%error, "cannot get AWS credentials");
                // A metadata service that has never given keys is taken for that of a machine without a role, or none.
                if matches!(*source, Source::Instance { .. }) && state.lock().held.is_none() {
                    fetched = Err(Error::NoCredentials);
                }
            }
            state.lock().handle_fetched(SystemTime::now(), fetched);
        })
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Credentials").field(&self.source.name()).finish()
    }
}

#[async_trait::async_trait]
impl CredentialProvider for Credentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        self.keys().await.map_err(|error| object_store::Error::Generic { store: "S3", source: error.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
    }

    fn with_keys_until(seconds: u64) -> State {
        let issued = Issued { expires_at: Some(at(seconds)), ..Issued::lasting("id", "secret", None).unwrap() };
        let mut state = State::default();
        state.handle_fetched(at(0), Ok(issued));
        state
    }

    #[test]
    fn keys_are_refreshed_while_they_still_serve() {
        let state = with_keys_until(3600);
        assert!(!state.is_fetch_due(at(3299)) && state.is_fetch_due(at(3300)));
        assert!(state.usable_keys(at(3569)).is_some() && state.usable_keys(at(3570)).is_none());

        let brief = with_keys_until(8);
        assert!(!brief.is_fetch_due(at(3)) && brief.is_fetch_due(at(4)) && brief.usable_keys(at(5)).is_some());
    }

    #[test]
    fn a_failed_refresh_keeps_the_keys_and_is_tried_again() {
        let mut state = with_keys_until(3600);
        let failure = Error::Unavailable("away".into());
        state.handle_fetched(at(3300), Err(failure.clone()));
        assert!(state.usable_keys(at(3300)).is_some());
        assert!(!state.is_fetch_due(at(3300)) && state.is_fetch_due(at(3301)));
        assert_eq!(state.last_result(), Err(failure));
    }

    #[test]
    fn a_refusal_stands_for_a_while() {
        let mut state = State::default();
        state.handle_fetched(at(0), Err(Error::Setting("refused".into())));
        assert!(!state.is_fetch_due(at(29)) && state.is_fetch_due(at(30)));
    }
}
