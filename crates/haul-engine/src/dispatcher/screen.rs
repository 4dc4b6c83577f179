//! Looks at the first bytes of a reply before the fetch hears of it. So a sign-in page takes no name, costs no partial
//! file and reaches no sink, and a compressed body is passed on as the file that it holds.

use std::io::Read;
use std::sync::Arc;

use haul_core::cause::{Cause, CauseKind};
use haul_core::content::{
    CodingGuess, Expected, Impostor, ItemNames, LONGEST_OPENING, Layers, Opening, Suspicion, Verdict,
};
use haul_core::request::{ContentHead, FetchRequest, ReplyKind};
use tracing::debug;

use super::schedule::Dispatcher;
use crate::body::{Body, MOST_CODINGS, Trial};
use crate::existing::Purpose;
use crate::sink::file::Existing;
use crate::sink::options::WriteOrder;
use crate::step::{OPENING_FOR_STEP, Step};
use crate::transfer::state::Transfer;

/// With less of a compressed body than this, a false label may not show.
const LEAST_PACKED_OPENING: usize = 512;
/// With less of it unpacked than this, the magic number of another layer may not show.
const LEAST_UNPACKED_OPENING: usize = 4;
/// The opening is judged again each time that it has grown by this share, which keeps the work linear.
const GROWTH_DIVISOR: usize = 8;
/// A body up to this size is held whole where a checksum has to say what it is. It is above the size of sign-in pages.
const HELD_FOR_CHECKSUM: usize = 1 << 20;
/// A stream cannot try again, and has only one file at a time. This is as much as its ranges may hold.
const HELD_FOR_CHECKSUM_IN_STREAM: usize = haul_core::ranges::LOOKAHEAD as usize;

/// The look at one reply.
pub(super) struct Screen<'a> {
    pub(super) dispatcher: &'a Arc<Dispatcher>,
    pub(super) transfer: &'a Arc<Transfer>,
    pub(super) request: &'a FetchRequest,
}

impl<'a> Screen<'a> {
    /// Turns `kind` into what the reply really is, and sets `body` to unpack it. Returns what to warn of if it is saved.
    pub(super) async fn run(&self, kind: &mut ReplyKind, body: &mut Body) -> Option<Impostor> {
        let screened = match kind {
            ReplyKind::Content(head) => self.screen_content(head, body).await,
            ReplyKind::RangeUnsatisfiable { empty_file: Some(head), .. } if self.transfer.job.step.is_none() => {
                let expected = self.expected(head);
                self.weigh(Opening { bytes: &[], length: Some(0) }.judge(&expected), &expected).await
            }
            _ => return None,
        };
        screened.unwrap_or_else(|instead| {
            *kind = *instead;
            None
        })
    }

    /// Notes that a head has come, and returns what its body should be.
    fn expected(&self, head: &ContentHead) -> Expected<'a> {
        let mut state = self.transfer.state.lock();
        state.fetch.handle_unplaced_bytes(self.dispatcher.executor.now(), self.request.id, 0);
        let names = ItemNames {
            name: state.name.as_str(),
            is_derived: self.transfer.unnamed_url.is_some(),
            suggested: head.suggested_name.as_deref(),
            listed: &self.transfer.source.address,
            target: state.fetch.redirect_target(self.request),
        };
        Expected::new(names, &head.label)
    }

    async fn screen_content(&self, head: &mut ContentHead, body: &mut Body) -> Screened {
        let label = &head.label;
        if label.content_codings.len() + label.transfer_codings.len() > MOST_CODINGS {
            let why = format!("the server says that it has compressed the file more than {MOST_CODINGS} times over");
            return Err(refusal(Cause::new(CauseKind::BadReply, why)));
        }
        let step = self.transfer.job.step.as_deref();
        if let Some(step) = step {
            step.screen_label(label).map_err(refusal)?;
        }
        let has_codings = label.has_codings();
        if !head.is_from_start() {
            return if label.transfer_codings.is_empty() { Ok(None) } else { Err(ReplyKind::InvalidRange.into()) };
        }
        let expected = self.expected(head);
        let mut verdict = self.read_opening(head, &expected, body).await;
        if body.is_broken() && verdict.wants_more && !verdict.is_page {
            // A later range would be joined to these bytes without a look at it.
            body.drop_held();
            return Ok(None);
        }
        if let Some(step) = step {
            self.show_opening(step, &try_unpacking(head, body)).map_err(refusal)?;
            // The step says what the file must be, whatever its name promises.
            verdict.impostor = None;
        }
        let is_probed_range = self.transfer.job.is_check() && self.request.range.is_some() && !head.is_whole();
        let needs_checksum = verdict.impostor.is_some() && self.transfer.source.checksum.is_some();
        if is_probed_range && (verdict.wants_more || needs_checksum) {
            // A run would look further than this range goes, so the request is sent again without one.
            return Err(ReplyKind::InvalidRange.into());
        }
        let is_page = verdict.is_page;
        let mut undone = 0;
        if has_codings || verdict.impostor.is_some() {
            undone = Box::pin(self.choose_layers(head, &expected, body, &mut verdict)).await?;
        }
        let warning = self.weigh(verdict, &expected).await?.filter(|_| self.transfer.source.checksum.is_none());
        head.version.is_page = Some(is_page);
        if undone > 0 {
            debug!(url = %self.request.address, "unpacking a body that the server has compressed");
            head.mark_unpacked();
        }
        Ok(warning)
    }

    /// Lets a step refuse a file by its first bytes. A check goes no further, so its item gets its extension here.
    fn show_opening(&self, step: &dyn Step, trial: &Trial<'_>) -> Result<(), Cause> {
        if !trial.is_whole && trial.start.len() < OPENING_FOR_STEP {
            return Ok(());
        }
        let extension = step.screen_opening(&trial.start)?;
        if self.transfer.job.is_check() && !step.extensions().is_empty() {
            self.transfer.state.lock().foreseen_extension = Some(extension);
        }
        Ok(())
    }

    /// Reads ahead until it is clear what the body is.
    async fn read_opening(&self, head: &ContentHead, expected: &Expected<'_>, body: &mut Body) -> Verdict {
        let mut wanted = if head.label.has_codings() { LEAST_PACKED_OPENING } else { 1 };
        loop {
            self.hold(head, body, wanted).await;
            let trial = try_unpacking(head, body);
            let length = match trial.layers.count {
                _ if trial.is_whole => Some(trial.start.len() as u64),
                0 => head.version.length,
                _ => None,
            };
            let mut verdict = Opening { bytes: &trial.start, length }.judge(expected);
            verdict.wants_more |= head.label.has_codings() && trial.start.len() < LEAST_UNPACKED_OPENING;
            verdict.wants_more |= self.transfer.job.step.is_some() && trial.start.len() < OPENING_FOR_STEP;
            let held = body.held().len();
            if !verdict.wants_more || body.has_ended() || is_all_held(head, body) || held >= LONGEST_OPENING {
                return verdict;
            }
            wanted = held + 1 + held / GROWTH_DIVISOR;
        }
    }

    /// Reads ahead until `wanted` bytes are held, or there are no more.
    async fn hold(&self, head: &ContentHead, body: &mut Body, wanted: usize) {
        let mut counted = body.held().len();
        while body.held().len() < wanted && !body.has_ended() && !is_all_held(head, body) {
            if !body.held().is_empty() {
                let now = self.dispatcher.executor.now();
                self.transfer.state.lock().fetch.handle_unplaced_bytes(
                    now,
                    self.request.id,
                    body.held().len() - counted,
                );
                counted = body.held().len();
            }
            body.hold_more().await;
        }
    }

    /// Sets the body to undo the layers that are not the file's own, and returns how many those are. An item's checksum
    /// has the last word on that, and on the verdict.
    async fn choose_layers(
        &self,
        head: &ContentHead,
        expected: &Expected<'_>,
        body: &mut Body,
        verdict: &mut Verdict,
    ) -> Result<usize, Box<ReplyKind>> {
        let checksum = self.transfer.source.checksum.as_ref();
        let is_stream = self.transfer.job.sink_options.order == WriteOrder::Stream;
        let most_held = if is_stream { HELD_FOR_CHECKSUM_IN_STREAM } else { HELD_FOR_CHECKSUM };
        if checksum.is_some() && head.is_whole() && head.version.length.is_none_or(|length| length <= most_held as u64)
        {
            self.hold(head, body, most_held).await;
        }
        let trial = try_unpacking(head, body);
        let is_held = is_all_held(head, body);
        let proven = checksum.filter(|_| is_held).and_then(|checksum| trial.layers_to_match(body.held(), checksum));
        let count = match proven {
            Some(count) => count,
            None if checksum.is_some() && !is_held => self.guess_layers(trial.layers, expected),
            None => self.usual_layers(trial.layers, expected),
        };
        // Only a whole page is known not to have the checksum. Anything else is left to the check at its end.
        let is_left_to_checksum = checksum.is_some() && (proven.is_some() || !is_held || !verdict.is_page);
        // A compressed file may well hold a few words, or none.
        let is_short_archive = !verdict.is_page && trial.layers.unasked(expected) < trial.layers.count;
        if is_left_to_checksum || is_short_archive {
            verdict.impostor = None;
        }
        let formats = trial.formats;
        if count > 0 {
            if !head.is_whole() {
                return Err(ReplyKind::InvalidRange.into());
            }
            body.unpack(&formats[..count], head.offered.clone()).map_err(refusal)?;
        }
        Ok(count)
    }

    /// How many layers to undo, going by the item's names and headers.
    fn usual_layers(&self, layers: Layers, expected: &Expected<'_>) -> usize {
        let transfer = self.transfer;
        let is_asked = transfer.job.access.asks_for_coding(&transfer.access, &transfer.source.address);
        if is_asked { layers.for_transfer } else { layers.unasked(expected) }
    }

    /// The same for a file that is too large to hold, and is tried in its other form if it fails its checksum.
    fn guess_layers(&self, layers: Layers, expected: &Expected<'_>) -> usize {
        let count = self.usual_layers(layers, expected);
        if !layers.has_choice() {
            return count;
        }
        let guess = &mut self.transfer.state.lock().coding_guess;
        if *guess == CodingGuess::Reversed {
            return layers.other_than(count);
        }
        *guess = CodingGuess::Made;
        count
    }

    /// Refuses what is not the file, or returns it if it is to be saved with a warning.
    async fn weigh(&self, verdict: Verdict, expected: &Expected<'_>) -> Screened {
        let Some(impostor) = verdict.impostor else { return Ok(None) };
        let suspicion = impostor.suspicion;
        if self.transfer.job.fetch_options.allow_html {
            return Ok(if verdict.is_page || suspicion == Suspicion::Slight { None } else { Some(impostor) });
        }
        let interrupts_file = verdict.is_page && self.transfer.state.lock().fetch.has_begun_other_than_page();
        if suspicion == Suspicion::Certain
            || interrupts_file
            || Box::pin(self.has_better_file(expected, suspicion)).await
        {
            return Err(refusal(impostor.cause(&self.request.address)));
        }
        Ok(if suspicion == Suspicion::Strong { Some(impostor) } else { None })
    }

    /// Whether the item has a file from an earlier run that is no page, and is under less than this `suspicion`.
    async fn has_better_file(&self, expected: &Expected<'_>, suspicion: Suspicion) -> bool {
        let transfer = self.transfer;
        let (name, stamp) = {
            let state = transfer.state.lock();
            let stamp = match state.existing.get() {
                Some(Existing::Replaceable(stamp)) => Some(*stamp),
                Some(other) if transfer.job.policy.purpose == Purpose::Update => other.stamp(),
                _ => None,
            };
            (state.name.clone(), stamp)
        };
        let Some(stamp) = stamp else { return false };
        let read_start = move |transfer: &Transfer| {
            let mut start = Vec::new();
            transfer.job.sink.read(name.as_str())?.take(LONGEST_OPENING as u64).read_to_end(&mut start)?;
            std::io::Result::Ok(start)
        };
        let reading = self.dispatcher.on_pool(transfer, read_start);
        match self.dispatcher.blocked_on(transfer, self.request.id, reading).await {
            Some(Ok(start)) => {
                Opening { bytes: &start, length: Some(stamp.size) }.is_worth_keeping(expected, suspicion)
            }
            Some(Err(error)) if error.kind() == std::io::ErrorKind::Unsupported => false,
            // A file that cannot be read just now is not given up for something doubtful.
            Some(Err(_)) | None => true,
        }
    }
}

/// What to warn of, or else what the reply counts as in place of content.
type Screened = Result<Option<Impostor>, Box<ReplyKind>>;

fn refusal(cause: Cause) -> Box<ReplyKind> {
    ReplyKind::Refused(cause.into()).into()
}

/// Whether all that the server has of the file has been read ahead.
fn is_all_held(head: &ContentHead, body: &Body) -> bool {
    match head.version.length {
        Some(length) if head.label.transfer_codings.is_empty() => body.held().len() as u64 >= length,
        _ => body.has_ended() && !body.is_broken(),
    }
}

fn try_unpacking<'a>(head: &ContentHead, body: &'a Body) -> Trial<'a> {
    if is_all_held(head, body) {
        Trial::of_whole(&head.label, body.held())
    } else {
        Trial::of_start(&head.label, body.held())
    }
}
