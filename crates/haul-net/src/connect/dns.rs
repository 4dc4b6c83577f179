//! Look-ups through the system's resolver: cached, merged, and fewer at once while the resolver fails under load.
//!
//! An error does not say whether the name or the resolver is at fault: both a dead domain and a dropped packet give
//! "temporary failure". So a look-up is repeated only on evidence against the resolver, and a name that does not exist
//! fails at once. The numbers here were chosen, not measured.

use std::collections::HashMap;
use std::net::{IpAddr, ToSocketAddrs};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::options::ConnectionLimits;
use crate::error::root_cause;

/// The system's resolver does not tell an answer's lifetime. Browsers assume a minute too.
const CACHED_FOR: Duration = Duration::from_secs(60);
/// The cache is emptied at this size, which bounds memory.
const MAX_CACHED: usize = 4096;

/// An error that has proved wrong for one name is doubted for this long.
const DOUBTED_FOR: Duration = Duration::from_secs(30);
/// How often a look-up is repeated after a doubted error.
const REPEATS_IN_DOUBT: u32 = 3;
/// A look-up that has taken this long is not repeated for doubt alone. It ran into the resolver's own timeouts.
const SLOW_LOOKUP: Duration = Duration::from_secs(3);
/// How long after its last answer a resolver that fails every name is waited for. Rate limits often last a minute.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(90);
/// The pause before a repeat, which doubles each time.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// A look-up that has taken this long has hung. Where that is allowed, it leaves its turn to another.
const HUNG_AFTER: Duration = Duration::from_millis(500);
/// The limit on look-ups at once is not lowered below this.
const FEWEST_AT_ONCE: usize = 4;
/// A lowered limit rises by one after this many names were found at the first try.
const ANSWERS_PER_RAISE: u32 = 20;

type DnsAnswer = Result<Arc<[IpAddr]>, String>;
/// A look-up that several requests can wait for, and that keeps its answer.
type SharedAnswer = Shared<BoxFuture<'static, DnsAnswer>>;
/// Looks a name up, and blocks meanwhile.
type Lookup = dyn Fn(&str) -> DnsAnswer + Send + Sync;

struct CachedName {
    asked_at: Instant,
    answer: SharedAnswer,
}

pub(super) struct Resolver {
    cache: Mutex<HashMap<String, CachedName>>,
    upstream: Arc<Upstream>,
}

/// The resolver that is asked, and how it has behaved.
struct Upstream {
    lookup: Box<Lookup>,
    permits: Semaphore,
    max_at_once: usize,
    /// For look-ups that have hung, in place of one of the `permits`.
    hung_permits: Semaphore,
    /// The look-ups that wait for one of the `permits`.
    queued: AtomicUsize,
    history: Mutex<History>,
}

/// A look-up's leave to run.
enum Turn<'a> {
    Normal(SemaphorePermit<'a>),
    Hung { _permit: SemaphorePermit<'a> },
}

#[derive(Default)]
struct History {
    /// The name that was found last, and when.
    last_found: Option<(String, Instant)>,
    /// The last error for a name that was found after all, and when it was found.
    wrong_error: Option<(String, Instant)>,
    /// How many permits are held back to spare the resolver.
    withheld: usize,
    /// Names found at the first try since `withheld` changed.
    clean_answers: u32,
}

fn ask_system(name: &str) -> DnsAnswer {
    match (name, 0).to_socket_addrs() {
        Ok(addresses) => Ok(addresses.map(|address| address.ip()).collect()),
        Err(error) => Err(root_cause(&error).replace("failed to lookup address information: ", "")),
    }
}

impl Resolver {
    pub(super) fn new(limits: ConnectionLimits) -> Self {
        Self::asking(Box::new(ask_system), limits)
    }

    fn asking(lookup: Box<Lookup>, limits: ConnectionLimits) -> Self {
        let upstream = Upstream {
            lookup,
            permits: Semaphore::new(limits.max_lookups),
            max_at_once: limits.max_lookups,
            hung_permits: Semaphore::new(limits.max_hung_lookups),
            queued: AtomicUsize::new(0),
            history: Mutex::default(),
        };
        Self { cache: Mutex::default(), upstream: Arc::new(upstream) }
    }

    pub(super) fn queued_lookups(&self) -> usize {
        self.upstream.queued.load(SeqCst)
    }

    pub(super) async fn resolve(&self, name: &str) -> DnsAnswer {
        self.cached_or_started(name, Instant::now()).await
    }

    fn cached_or_started(&self, name: &str, now: Instant) -> SharedAnswer {
        let mut cache = self.cache.lock();
        let mut earlier_error = None;
        if let Some(cached) = cache.get(name) {
            match cached.answer.peek() {
                // A failure is shared by those who waited for it, but not kept, since retries are paced elsewhere.
                Some(Err(error)) => earlier_error = Some(error.clone()),
                _ if now - cached.asked_at < CACHED_FOR => return cached.answer.clone(),
                _ => {}
            }
        }
        if cache.len() >= MAX_CACHED {
            cache.clear();
        }
        // A task of its own, so that the permit is given back even if every request that waits for it is aborted.
        let task = tokio::spawn(self.upstream.clone().resolve(name.to_owned(), earlier_error));
        let answer = task.map(|joined| joined.unwrap_or_else(|error| Err(error.to_string()))).boxed().shared();
        cache.insert(name.to_owned(), CachedName { asked_at: now, answer: answer.clone() });
        answer
    }
}

impl Upstream {
    /// The permit is kept through the pauses, so that a failing resolver gets fewer look-ups a second.
    async fn resolve(self: Arc<Self>, name: String, mut earlier_error: Option<String>) -> DnsAnswer {
        self.queued.fetch_add(1, SeqCst);
        let permit = self.permits.acquire().await;
        self.queued.fetch_sub(1, SeqCst);
        let mut turn = Turn::Normal(permit.map_err(|error| error.to_string())?);
        let began = Instant::now();
        let mut pause = FIRST_PAUSE;
        let mut repeats = 0;
        loop {
            let asked_at = Instant::now();
            let error = match self.ask_in_turn(name.clone(), &mut turn).await {
                Ok(addresses) => {
                    match (earlier_error, turn) {
                        (Some(error), Turn::Normal(permit)) if self.handle_wrong_error(&error) => permit.forget(),
                        (Some(_), _) => {}
                        (None, _) => self.handle_clean_answer(),
                    }
                    return Ok(addresses);
                }
                Err(error) => error,
            };
            let is_doubted = repeats < REPEATS_IN_DOUBT && began.elapsed() < SLOW_LOOKUP && self.doubts(&error);
            if !is_doubted && !self.is_down(asked_at).await {
                return Err(error);
            }
            tracing::debug!(name, error, ?pause, "looking a name up again, since the resolver fails others too");
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
            repeats += 1;
            earlier_error = Some(error);
        }
    }

    /// A name whose servers are gone takes the resolver many seconds, which other names must not wait for.
    async fn ask_in_turn<'a>(self: &'a Arc<Self>, name: String, turn: &mut Turn<'a>) -> DnsAnswer {
        let mut asked = pin!(self.ask(name));
        if matches!(turn, Turn::Normal(_)) {
            let hung = async {
                tokio::time::sleep(HUNG_AFTER).await;
                self.hung_permits.acquire().await
            };
            tokio::select! {
                answer = &mut asked => return answer,
                Ok(permit) = hung => *turn = Turn::Hung { _permit: permit },
            }
        }
        asked.await
    }

    async fn ask(self: &Arc<Self>, name: String) -> DnsAnswer {
        let upstream = self.clone();
        let asked = tokio::task::spawn_blocking(move || {
            let addresses = (upstream.lookup)(&name)?;
            upstream.history.lock().last_found = Some((name, Instant::now()));
            Ok(addresses)
        });
        asked.await.map_err(|error| error.to_string())?
    }

    fn doubts(&self, error: &str) -> bool {
        self.history.lock().wrong_error.as_ref().is_some_and(|(wrong, at)| wrong == error && at.elapsed() < DOUBTED_FOR)
    }

    /// Whether the resolver has found nothing since `since`, and now fails even a name that it found lately.
    async fn is_down(self: &Arc<Self>, since: Instant) -> bool {
        let last_found = self.history.lock().last_found.clone();
        match last_found {
            Some((name, at)) if at < since && at.elapsed() < OUTAGE_PATIENCE => self.ask(name).await.is_err(),
            _ => false,
        }
    }

    /// Notes that a name which failed with `error` exists after all. Returns whether to withhold its look-up's permit.
    fn handle_wrong_error(&self, error: &str) -> bool {
        let mut history = self.history.lock();
        history.wrong_error = Some((error.to_owned(), Instant::now()));
        if self.max_at_once - history.withheld <= FEWEST_AT_ONCE {
            return false;
        }
        history.withheld += 1;
        history.clean_answers = 0;
        true
    }

    fn handle_clean_answer(&self) {
        let mut history = self.history.lock();
        if history.withheld == 0 {
            return;
        }
        history.clean_answers += 1;
        if history.clean_answers == ANSWERS_PER_RAISE {
            history.clean_answers = 0;
            history.withheld -= 1;
            self.permits.add_permits(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use futures_util::{StreamExt, stream};
    use haul_core::retry::backoff;

    use super::*;

    const BUSY: &str = "temporary failure in name resolution";
    const UNKNOWN: &str = "name or service not known";

    /// A resolver that asks `knows` with each name and the count of look-ups before it, and that count.
    fn stand_in(
        knows: impl Fn(&str, usize) -> Result<(), &'static str> + Send + Sync + 'static,
    ) -> (Resolver, Arc<AtomicUsize>) {
        let lookups = Arc::new(AtomicUsize::new(0));
        let counter = lookups.clone();
        let lookup = move |name: &str| -> DnsAnswer {
            knows(name, counter.fetch_add(1, SeqCst))?;
            Ok(Arc::new([Ipv4Addr::LOCALHOST.into()]))
        };
        let limits = ConnectionLimits { max_idle: 1, max_lookups: 64, max_hung_lookups: 100 };
        (Resolver::asking(Box::new(lookup), limits), lookups)
    }

    /// How many of 5,000 names are not found, when 256 are asked for at once and each has a host's five retries.
    async fn lost_names(resolver: &Resolver) -> usize {
        let is_lost = |n| async move {
            for retry in 1..=6 {
                if resolver.resolve(&format!("host{n}.test")).await.is_ok() {
                    return false;
                }
                tokio::time::sleep(backoff(retry) / 10).await;
            }
            true
        };
        let outcomes: Vec<bool> = stream::iter(0..5000).map(is_lost).buffer_unordered(256).collect().await;
        outcomes.into_iter().filter(|&is_lost| is_lost).count()
    }

    #[tokio::test]
    async fn a_resolver_that_takes_few_look_ups_at_once_loses_no_name() {
        let at_once = AtomicUsize::new(0);
        let (resolver, _) = stand_in(move |_, _| {
            let has_room = at_once.try_update(SeqCst, SeqCst, |count| (count < 6).then_some(count + 1)).is_ok();
            if !has_room {
                return Err(BUSY);
            }
            std::thread::sleep(Duration::from_millis(1));
            at_once.fetch_sub(1, SeqCst);
            Ok(())
        });
        assert_eq!(lost_names(&resolver).await, 0);
    }

    #[tokio::test]
    async fn names_whose_look_ups_hang_do_not_hold_up_others() {
        let is_released = Arc::new(std::sync::OnceLock::new());
        let release = is_released.clone();
        let (resolver, _) = stand_in(move |name, _| {
            if name == "live.test" {
                return Ok(());
            }
            is_released.wait();
            Err(BUSY)
        });
        for n in 0..100 {
            drop(resolver.cached_or_started(&format!("hung{n}.test"), Instant::now()));
        }
        let answer = tokio::time::timeout(Duration::from_secs(60), resolver.resolve("live.test")).await;
        release.set(()).unwrap();
        assert!(answer.unwrap().is_ok());
        assert_eq!(resolver.queued_lookups(), 0);
    }

    #[tokio::test]
    async fn an_outage_of_the_resolver_is_waited_out() {
        let (resolver, _) = stand_in(|_, nth| if (1..9).contains(&nth) { Err(UNKNOWN) } else { Ok(()) });
        assert!(resolver.resolve("before.test").await.is_ok());
        assert!(resolver.resolve("during.test").await.is_ok());
    }

    #[tokio::test]
    async fn only_an_error_that_has_proved_wrong_is_doubted() {
        let (resolver, lookups) = stand_in(|name, nth| match name {
            "gone.test" => Err(UNKNOWN),
            "lame.test" => Err(BUSY),
            "late.test" if nth == 0 => Err(BUSY),
            "unlucky.test" if nth < 5 => Err(BUSY),
            _ => Ok(()),
        });
        assert!(resolver.resolve("late.test").await.is_err());
        assert!(resolver.resolve("late.test").await.is_ok());
        assert!(resolver.resolve("unlucky.test").await.is_ok());

        // Each failure also takes one look-up of a known name.
        lookups.store(100, SeqCst);
        assert_eq!(resolver.resolve("gone.test").await.unwrap_err(), UNKNOWN);
        assert_eq!(lookups.swap(100, SeqCst), 102);
        assert_eq!(resolver.resolve("lame.test").await.unwrap_err(), BUSY);
        assert_eq!(lookups.load(SeqCst), 102 + REPEATS_IN_DOUBT as usize);
    }

    #[tokio::test]
    async fn without_a_network_each_name_is_asked_for_once() {
        let (resolver, lookups) = stand_in(|_, _| Err(BUSY));
        assert!(resolver.resolve("a.test").await.is_err());
        assert!(resolver.resolve("b.test").await.is_err());
        assert_eq!(lookups.load(SeqCst), 2);
    }
}
