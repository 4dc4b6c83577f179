//! Simulated processes, whose tasks all run on one thread in a random order.

use std::any::Any;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};
use std::{fmt, io};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use haul_engine::internals::Executor;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::clock::{Clock, Sleep};
use crate::random::Random;
use crate::trace::Violation;

pub(crate) const EVERY_RUN_ENDS: &str = "every run ends";
/// The time that one poll takes. It is above zero so that a busy loop runs into the time limit.
const POLL_TIME: Duration = Duration::from_micros(20);
/// How long a task may be held up, in milliseconds. The longest is several of the engine's commit intervals.
const DELAY_MILLIS: std::ops::Range<usize> = 1..400;

type TaskId = u64;

/// What a process unwinds with when it dies in the middle of a poll.
struct Killed;

/// Runs the tasks of all processes.
pub(crate) struct TaskQueue {
    clock: Arc<Clock>,
    /// Sorted, so that the order of wake-ups has no say in which task is picked.
    ready: Arc<Mutex<Vec<TaskId>>>,
    state: Mutex<QueueState>,
    processes: AtomicU32,
}

struct QueueState {
    tasks: BTreeMap<TaskId, SpawnedTask>,
    next_id: TaskId,
    random: Random,
    /// How many polls in a hundred are put off, as on a loaded machine or a slow disk.
    delay_percent: u32,
}

struct SpawnedTask {
    future: BoxFuture<'static, ()>,
    process: Arc<Process>,
    waker: Waker,
    delay: Option<Sleep>,
}

struct TaskWaker {
    id: TaskId,
    ready: Arc<Mutex<Vec<TaskId>>>,
}

/// One run of haul. Once it has ended its tasks are never polled again.
pub(crate) struct Process {
    pub(crate) number: u32,
    /// Its Ctrl-C.
    pub(crate) interrupt: Notify,
    is_alive: AtomicBool,
    /// Set for the rest of the poll in which it died.
    is_dying: AtomicBool,
}

/// The [`Executor`] of one process.
pub(crate) struct ProcessExecutor {
    pub(crate) queue: Arc<TaskQueue>,
    pub(crate) process: Arc<Process>,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        let mut ready = self.ready.lock();
        if let Err(position) = ready.binary_search(&self.id) {
            ready.insert(position, self.id);
        }
    }
}

impl Process {
    pub(crate) fn new(number: u32) -> Arc<Self> {
        Arc::new(Self { number, interrupt: Notify::new(), is_alive: true.into(), is_dying: false.into() })
    }

    pub(crate) fn is_alive(&self) -> bool {
        self.is_alive.load(Relaxed)
    }

    pub(crate) fn end(&self) {
        self.is_alive.store(false, Relaxed);
    }

    /// Ends the process from within one of its tasks, so that not even the rest of that poll runs.
    pub(crate) fn die(&self) -> ! {
        self.end();
        self.is_dying.store(true, Relaxed);
        resume_unwind(Box::new(Killed))
    }

    /// The engine catches panics, and would go on to write to the ledger. So its next call unwinds again.
    pub(crate) fn die_if_caught(&self) {
        if self.is_dying.load(Relaxed) && !std::thread::panicking() {
            self.die();
        }
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "run {}", self.number)
    }
}

impl TaskQueue {
    pub(crate) fn new(clock: Arc<Clock>, mut random: Random) -> Arc<Self> {
        let delay_percent = random.pick(&[0, 1, 1, 5]);
        let state = QueueState { tasks: BTreeMap::new(), next_id: 0, random, delay_percent };
        Arc::new(Self { clock, ready: Arc::default(), state: Mutex::new(state), processes: AtomicU32::new(0) })
    }

    pub(crate) fn new_process(&self) -> Arc<Process> {
        Process::new(self.processes.fetch_add(1, Relaxed) + 1)
    }

    pub(crate) fn spawn(&self, process: &Arc<Process>, future: BoxFuture<'static, ()>) {
        let mut state = self.state.lock();
        let id = state.next_id;
        state.next_id += 1;
        let waker = Waker::from(Arc::new(TaskWaker { id, ready: self.ready.clone() }));
        waker.wake_by_ref();
        state.tasks.insert(id, SpawnedTask { future, process: process.clone(), waker, delay: None });
    }

    /// Polls one of the ready tasks, or moves on to the next timer if none is ready.
    pub(crate) fn step(&self) -> Result<(), Violation> {
        let Some(id) = self.pick_ready() else {
            let stuck = || Violation::new(EVERY_RUN_ENDS, "no task is ready and no timer is set");
            self.clock.advance(self.clock.until_next_timer().ok_or_else(stuck)?);
            return Ok(());
        };
        // The task leaves the table while it is polled, since it may spawn others.
        let Some(mut task) = self.state.lock().tasks.remove(&id) else { return Ok(()) };
        let polled = if task.process.is_alive() && !self.is_delayed(&mut task) {
            self.clock.advance(POLL_TIME);
            catch_unwind(AssertUnwindSafe(|| task.future.poll_unpin(&mut Context::from_waker(&task.waker))))
        } else {
            Ok(Poll::Pending)
        };
        task.process.is_dying.store(false, Relaxed);
        match polled {
            Ok(Poll::Pending) => drop(self.state.lock().tasks.insert(id, task)),
            Ok(Poll::Ready(())) => {}
            Err(panic) if panic.is::<Killed>() => {}
            Err(panic) => return Err(Violation::new("nothing panics", panic_message(&*panic))),
        }
        Ok(())
    }

    fn pick_ready(&self) -> Option<TaskId> {
        let mut state = self.state.lock();
        let mut ready = self.ready.lock();
        if ready.is_empty() {
            return None;
        }
        let position = state.random.within(0..ready.len());
        Some(ready.remove(position))
    }

    /// Whether a task must wait before it is polled. If so, a timer will wake it.
    fn is_delayed(&self, task: &mut SpawnedTask) -> bool {
        let mut state = self.state.lock();
        let percent = state.delay_percent;
        if task.delay.is_none() && state.random.chance(percent) {
            task.delay = Some(self.clock.sleep(state.random.millis(DELAY_MILLIS)));
        }
        task.delay.take_if(|delay| delay.poll_unpin(&mut Context::from_waker(&task.waker)).is_ready());
        task.delay.is_some()
    }

    /// Drops the tasks of the processes that have ended, which closes their files and connections.
    pub(crate) fn reap(&self) {
        // A destructor may spawn another task.
        loop {
            let dead = Vec::from_iter(self.state.lock().tasks.extract_if(.., |_, task| !task.process.is_alive()));
            if dead.is_empty() {
                return;
            }
            // Dropping a `Job` blocks until its own tasks are gone, and those are younger than the task that holds it.
            dead.into_iter().rev().for_each(drop);
        }
    }
}

fn panic_message(panic: &(dyn Any + Send)) -> &str {
    match panic.downcast_ref::<String>() {
        Some(message) => message,
        None => panic.downcast_ref::<&str>().unwrap_or(&"a task panicked"),
    }
}

impl Executor for ProcessExecutor {
    fn now(&self) -> Instant {
        self.process.die_if_caught();
        self.queue.clock.now()
    }

    fn sleep_until(&self, deadline: Instant) -> BoxFuture<'static, ()> {
        self.queue.clock.sleep_until(deadline).boxed()
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.queue.spawn(&self.process, task);
    }

    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        self.spawn(async move { work() }.boxed());
    }

    fn spawn_thread(&self, _name: &str, task: BoxFuture<'static, ()>) -> io::Result<()> {
        self.spawn(task);
        Ok(())
    }
}
