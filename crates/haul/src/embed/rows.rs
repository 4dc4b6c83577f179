//! Rows on their way from a program's thread to the thread that reads a job's list.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::task::Waker;

use haul_lists::{ListProblem, RowBatches};

/// The program gets no more room while its waiting rows have this many bytes: some thousands of usual rows.
const MOST_WAITING_BYTES: usize = 1 << 20;

enum Message {
    Rows(Vec<String>),
    End,
}

/// The program's end. If it is dropped before [`finish`](Self::finish), the list counts as broken: the rows so far are
/// worked on, and nothing is pruned.
pub struct RowSender {
    messages: mpsc::Sender<Message>,
    waiting_bytes: Arc<AtomicUsize>,
}

/// The job's end, which blocks until the program has sent more.
struct RowReceiver {
    /// `None` after the end.
    messages: Option<mpsc::Receiver<Message>>,
    waiting_bytes: Arc<AtomicUsize>,
    waker: Waker,
}

/// `waker` is woken when there is room again.
pub(super) fn channel(waker: Waker) -> (RowSender, RowBatches) {
    let (sender, receiver) = mpsc::channel();
    let waiting_bytes = Arc::new(AtomicUsize::new(0));
    let sender = RowSender { messages: sender, waiting_bytes: waiting_bytes.clone() };
    (sender, Box::new(RowReceiver { messages: Some(receiver), waiting_bytes, waker }))
}

fn bytes(rows: &[String]) -> usize {
    rows.iter().map(|row| row.len() + size_of::<String>()).sum()
}

impl RowSender {
    /// Whether the job is ready for more rows.
    pub fn has_room(&self) -> bool {
        self.waiting_bytes.load(SeqCst) < MOST_WAITING_BYTES
    }

    /// Hands over one row or more, each as a JSON value. The columns' roles are found from the first call's rows.
    pub fn send(&self, rows: Vec<String>) {
        self.waiting_bytes.fetch_add(bytes(&rows), SeqCst);
        let _ = self.messages.send(Message::Rows(rows));
    }

    /// Says that all rows have been sent.
    pub fn finish(self) {
        let _ = self.messages.send(Message::End);
    }
}

impl Iterator for RowReceiver {
    type Item = Result<Vec<String>, ListProblem>;

    fn next(&mut self) -> Option<Self::Item> {
        let messages = self.messages.take()?;
        match messages.recv() {
            Ok(Message::Rows(rows)) => {
                self.messages = Some(messages);
                let bytes = bytes(&rows);
                let before = self.waiting_bytes.fetch_sub(bytes, SeqCst);
                // Waiting for half of the room saves wake-ups.
                let half = MOST_WAITING_BYTES / 2;
                if before >= half && before - bytes < half {
                    self.waker.wake_by_ref();
                }
                Some(Ok(rows))
            }
            Ok(Message::End) => None,
            Err(mpsc::RecvError) => Some(Err(ListProblem::new("they broke off"))),
        }
    }
}
