//! The methods whose names begin with `aria2.`.

use std::io::Cursor;
use std::time::Instant;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use haul_core::text::excerpt;
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::params::Params;
use super::status::View;
use crate::download::{Download, Status};
use crate::error::{Refusal, refuse};
use crate::gid::Gid;
use crate::options::{Options, Target};
use crate::queue::{List, NO_TORRENTS, Queue, Whence};

/// Clients choose their features by this, so it is the version of aria2 that haul answers like.
const ARIA2_VERSION: &str = "1.37.0";
const FEATURES: [&str; 7] =
    ["Async DNS", "GZip", "HTTPS", "Message Digest", "Metalink", "SFTP", concat!("haul ", env!("CARGO_PKG_VERSION"))];
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub(super) type Reply = Result<Box<RawValue>, Refusal>;
type Method = fn(&mut Call<'_>) -> Reply;

pub(super) const METHODS: &[(&str, Method)] = &[
    ("aria2.addUri", add_uri),
    ("aria2.addTorrent", |_| refuse(format!("{NO_TORRENTS}."))),
    ("aria2.getPeers", get_peers),
    ("aria2.addMetalink", add_metalink),
    ("aria2.remove", |call| call.act(Queue::remove)),
    ("aria2.pause", |call| call.act(Queue::pause)),
    ("aria2.forcePause", |call| call.act(Queue::pause)),
    ("aria2.pauseAll", |call| call.act_on_all(Queue::pause_all)),
    ("aria2.forcePauseAll", |call| call.act_on_all(Queue::pause_all)),
    ("aria2.unpause", |call| call.act(Queue::unpause)),
    ("aria2.unpauseAll", |call| call.act_on_all(Queue::unpause_all)),
    ("aria2.forceRemove", |call| call.act(Queue::remove)),
    ("aria2.changePosition", change_position),
    ("aria2.tellStatus", |call| reply(call.view(call.download()?).status(&call.keys(1)?))),
    ("aria2.getUris", get_uris),
    ("aria2.getFiles", |call| reply(call.view(call.download()?).files())),
    ("aria2.getServers", get_servers),
    ("aria2.tellActive", |call| call.statuses(call.queue.downloads.active.values(), &call.keys(0)?)),
    ("aria2.tellWaiting", |call| call.page_of(&call.queue.downloads.queued)),
    ("aria2.tellStopped", |call| call.page_of(&call.queue.downloads.stopped)),
    ("aria2.getOption", |call| call.show_options(&call.download()?.options, Target::Download)),
    ("aria2.changeUri", change_uri),
    ("aria2.changeOption", change_option),
    ("aria2.getGlobalOption", |call| call.show_options(&call.queue.global, Target::Daemon)),
    ("aria2.changeGlobalOption", change_global_option),
    ("aria2.purgeDownloadResult", |call| call.act_on_all(Queue::purge_results)),
    ("aria2.removeDownloadResult", |call| call.act(Queue::remove_result).and(ok())),
    ("aria2.getVersion", |_| reply(json!({ "enabledFeatures": FEATURES, "version": ARIA2_VERSION }))),
    ("aria2.getSessionInfo", |call| reply(json!({ "sessionId": call.facts.session_id }))),
    ("aria2.shutdown", |call| call.act_on_all(Queue::stop)),
    ("aria2.forceShutdown", |call| call.act_on_all(Queue::stop)),
    ("aria2.getGlobalStat", get_global_stat),
    ("aria2.saveSession", save_session),
];

pub(super) struct Call<'a> {
    pub(super) queue: &'a mut Queue,
    pub(super) params: Params<'a>,
    pub(super) facts: &'a DaemonFacts,
}

/// What clients are told of this start of the daemon.
pub(super) struct DaemonFacts {
    pub(super) session_id: String,
    /// The values that its flags have put in the place of the options' defaults.
    pub(super) downloader_options: Vec<(&'static str, String)>,
}

pub(super) fn reply(value: impl Serialize) -> Reply {
    serde_json::value::to_raw_value(&value).map_err(|error| Refusal(error.to_string()))
}

fn ok() -> Reply {
    reply("OK")
}

/// Reads base64, which some encoders break into lines.
pub(super) fn decode_base64(text: &str) -> Option<Vec<u8>> {
    BASE64.decode(Vec::from_iter(text.bytes().filter(|byte| !byte.is_ascii_whitespace()))).ok()
}

impl Call<'_> {
    /// The download that the first parameter names.
    fn download(&self) -> Result<&Download, Refusal> {
        self.queue.downloads.find(&self.params.required::<String>(0)?)
    }

    fn view<'a>(&'a self, download: &'a Download) -> View<'a> {
        View::new(download, &self.queue.folders.usual().shown)
    }

    fn keys(&self, index: usize) -> Result<Vec<String>, Refusal> {
        Ok(self.params.optional(index)?.unwrap_or_default())
    }

    fn act(&mut self, action: fn(&mut Queue, Gid) -> Result<(), Refusal>) -> Reply {
        let gid = self.download()?.gid();
        action(self.queue, gid)?;
        reply(gid.to_string())
    }

    fn act_on_all(&mut self, action: fn(&mut Queue)) -> Reply {
        action(self.queue);
        ok()
    }

    /// Each status is written as it is made, since a long list of them would take ten times the memory as values.
    fn statuses<'a>(&self, gids: impl Iterator<Item = &'a Gid>, keys: &[String]) -> Reply {
        let statuses = gids.map(|&gid| self.view(self.queue.downloads.get(gid)).status(keys));
        let mut serializer = serde_json::Serializer::new(Vec::new());
        let written = serde::Serializer::collect_seq(&mut serializer, statuses);
        let json = written.and_then(|()| serde_json::from_slice(&serializer.into_inner()));
        json.map_err(|error| Refusal(error.to_string()))
    }

    /// A negative offset counts from the end, and goes on towards the start.
    fn page_of(&self, list: &List) -> Reply {
        let offset: i64 = self.params.required(0)?;
        let Ok(count) = usize::try_from(self.params.required::<i64>(1)?) else {
            return refuse(
                "The integer parameter at 1 has invalid value: the value must be greater than or equal to 0.",
            );
        };
        let keys = self.keys(2)?;
        let skipped = usize::try_from(offset.unsigned_abs()).unwrap_or(usize::MAX);
        if offset < 0 {
            self.statuses(list.values().rev().skip(skipped - 1).take(count), &keys)
        } else {
            self.statuses(list.values().skip(skipped).take(count), &keys)
        }
    }

    fn show_options(&self, options: &Options, target: Target) -> Reply {
        let mut shown = options.shown(target);
        let from_flags = self.facts.downloader_options.iter().filter(|(name, _)| options.get(name).is_none());
        shown.extend(from_flags.map(|(name, value)| (*name, value.as_str())));
        shown.entry("dir").or_insert(&self.queue.folders.usual().shown);
        reply(shown)
    }
}

fn add_uri(call: &mut Call<'_>) -> Reply {
    let params = &call.params;
    let gid = call.queue.add_uris(params.required(0)?, params.options(1, Target::Download)?, params.position(2)?)?;
    reply(gid.to_string())
}

fn add_metalink(call: &mut Call<'_>) -> Reply {
    let params = &call.params;
    let Some(xml) = decode_base64(&params.required::<String>(0)?) else {
        return refuse("The Metalink is not in base64.");
    };
    let gids = call.queue.add_metalink(Cursor::new(xml), params.options(1, Target::Download)?, params.position(2)?)?;
    reply(Vec::from_iter(gids.iter().map(Gid::to_string)))
}

fn get_peers(call: &mut Call<'_>) -> Reply {
    let download = call.download()?;
    if download.status.is_stopped() {
        return refuse(format!("No peer data is available for GID#{}", download.gid()));
    }
    reply(json!([]))
}

fn get_uris(call: &mut Call<'_>) -> Reply {
    let download = call.download()?;
    if download.status.is_stopped() {
        return refuse(format!("No URI data is available for GID#{}", download.gid()));
    }
    reply(call.view(download).uris())
}

fn get_servers(call: &mut Call<'_>) -> Reply {
    let download = call.download()?;
    if download.status != Status::Active {
        return refuse(format!("No active download for GID#{}", download.gid()));
    }
    reply(call.view(download).servers())
}

fn change_position(call: &mut Call<'_>) -> Reply {
    let gid = call.download()?.gid();
    let offset = call.params.required(1)?;
    let whence = match call.params.required::<String>(2)?.as_str() {
        "POS_SET" => Whence::Start,
        "POS_CUR" => Whence::Current,
        "POS_END" => Whence::End,
        other => return refuse(format!("Illegal argument: {}.", excerpt(other))),
    };
    reply(call.queue.change_position(gid, offset, whence)?)
}

fn change_uri(call: &mut Call<'_>) -> Reply {
    let gid = call.download()?.gid();
    let params = &call.params;
    if params.required::<i64>(1)? != 1 {
        return refuse("fileIndex is out of range");
    }
    reply(call.queue.change_uris(gid, &params.required::<Vec<String>>(2)?, params.required(3)?, params.position(4)?)?)
}

fn change_option(call: &mut Call<'_>) -> Reply {
    let gid = call.download()?.gid();
    call.params.required::<&RawValue>(1)?;
    call.queue.change_options(gid, call.params.options(1, Target::Download)?)?;
    ok()
}

fn change_global_option(call: &mut Call<'_>) -> Reply {
    call.params.required::<&RawValue>(0)?;
    call.queue.change_global_options(&call.params.options(0, Target::Daemon)?)?;
    ok()
}

fn get_global_stat(call: &mut Call<'_>) -> Reply {
    let Queue { downloads, bandwidth, stopped_total, .. } = &*call.queue;
    let speed = if downloads.active.is_empty() { 0 } else { bandwidth.speed(Instant::now()) };
    reply(json!({
        "downloadSpeed": speed.to_string(),
        "numActive": downloads.active.len().to_string(),
        "numStopped": downloads.stopped.len().to_string(),
        "numStoppedTotal": stopped_total.to_string(),
        "numWaiting": downloads.queued.len().to_string(),
        "uploadSpeed": "0",
    }))
}

/// All is saved in any case, so this only syncs it now.
fn save_session(call: &mut Call<'_>) -> Reply {
    call.queue.commit().and_then(|()| call.queue.sync()).map_err(|error| Refusal(error.to_string()))?;
    ok()
}
