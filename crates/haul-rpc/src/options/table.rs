//! Every option of aria2 1.37, with its type and its default here.

use std::collections::BTreeMap;
use std::sync::LazyLock;

/// What an option can be set for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scope {
    /// One download.
    Own,
    /// One download, or as a global option all that are added from then on.
    Inherited,
    /// The daemon.
    Global,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Flag,
    /// A whole number that is at least this. It may end in `K`, `M` or `G`.
    Number(u64),
    Text,
    /// Text that goes into a header.
    HeaderValue,
    /// `Name: value`, one on each line.
    Headers,
    /// As in `sha-256=HEX`.
    Checksum,
    /// haul cannot honour any value but the default, for this reason.
    Fixed(&'static str),
}

#[derive(Debug)]
pub(super) struct Spec {
    pub(super) name: &'static str,
    pub(super) scope: Scope,
    pub(super) kind: Kind,
    /// An empty one means that the option is not set.
    pub(super) default: &'static str,
}

/// The options that take effect.
const EFFECTIVE: &[(Scope, Kind, &str)] = &[
    (Scope::Own, Kind::Text, "out gid"),
    (Scope::Own, Kind::Flag, "pause"),
    (Scope::Own, Kind::Checksum, "checksum"),
    (
        Scope::Inherited,
        Kind::Text,
        "dir http-user http-passwd ftp-user ftp-passwd no-proxy follow-metalink=true follow-torrent=true
         all-proxy all-proxy-user all-proxy-passwd http-proxy http-proxy-user http-proxy-passwd
         https-proxy https-proxy-user https-proxy-passwd ftp-proxy ftp-proxy-user ftp-proxy-passwd",
    ),
    (Scope::Inherited, Kind::HeaderValue, concat!("referer user-agent=haul/", env!("CARGO_PKG_VERSION"))),
    (Scope::Inherited, Kind::Headers, "header"),
    (
        Scope::Inherited,
        Kind::Flag,
        "allow-overwrite=false auto-file-renaming=true continue=false conditional-get=false check-integrity=false
         remote-time=false http-no-cache=false check-certificate=true pause-metadata=false",
    ),
    (Scope::Inherited, Kind::Number(0), "max-download-limit=0 lowest-speed-limit=0 max-tries=6"),
    (Scope::Inherited, Kind::Number(1), "timeout=30 split=16 max-connection-per-server=16"),
    (Scope::Global, Kind::Number(0), "max-overall-download-limit=0 max-download-result=1000"),
    (Scope::Global, Kind::Number(1), "max-concurrent-downloads=32"),
];

/// The options that are kept and shown, and change nothing. Each has the type of its default.
const TUNING: &[(Scope, &str)] = &[
    (
        Scope::Inherited,
        "allow-piece-length-change=false always-resume=true async-dns=true connect-timeout=60
         content-disposition-default-utf8=false enable-async-dns6 enable-http-keep-alive=true
         enable-http-pipelining=false enable-mmap=false file-allocation=prealloc force-save=false ftp-pasv=true
         ftp-reuse-connection=true http-accept-gzip=false http-auth-challenge=false max-file-not-found=0
         max-mmap-limit=9223372036854775807 max-resume-failure-tries=0 metalink-enable-unique-protocol=true
         metalink-location metalink-preferred-protocol=none min-split-size=20971520 no-file-allocation-limit=5242880
         no-netrc=false piece-length=1048576 proxy-method=get realtime-chunk-checksum=true remove-control-file=false
         retry-wait=0 reuse-uri=true rpc-save-upload-metadata=true save-not-found=true stream-piece-selector=default
         uri-selector=feedback use-head=false",
    ),
    // Front ends send their settings for torrents with every download.
    (
        Scope::Inherited,
        "bt-enable-hook-after-hash-check=true bt-enable-lpd=false bt-exclude-tracker bt-external-ip
         bt-force-encryption=false bt-hash-check-seed=true bt-load-saved-metadata=false bt-max-peers=55
         bt-metadata-only=false bt-min-crypto-level=plain bt-prioritize-piece bt-remove-unselected-file=false
         bt-request-peer-speed-limit=51200 bt-require-crypto=false bt-save-metadata=false bt-seed-unverified=false
         bt-stop-timeout=0 bt-tracker bt-tracker-connect-timeout=60 bt-tracker-interval=0 bt-tracker-timeout=60
         enable-peer-exchange=true max-upload-limit=0 seed-ratio=1.0 seed-time",
    ),
    (
        Scope::Global,
        "async-dns-server auto-save-interval=60 bt-detach-seed-only=false bt-lpd-interface bt-max-open-files=100
         conf-path console-log-level=notice daemon=false deferred-input=false dht-entry-point dht-entry-point6
         dht-file-path dht-file-path6 dht-listen-addr6 dht-listen-port=6881-6999 dht-message-timeout=10
         disk-cache=16777216 download-result=default dscp=0 enable-color=true enable-dht=false enable-dht6=false
         enable-rpc=true event-poll=epoll force-sequential human-readable=true keep-unfinished-download-result=true
         listen-port=6881-6999 log log-level=debug max-overall-upload-limit=0 no-conf=false
         optimize-concurrent-downloads peer-agent peer-id-prefix quiet=false rlimit-nofile=1024 save-session
         save-session-interval=0 server-stat-if server-stat-of server-stat-timeout=86400 show-console-readout=true
         socket-recv-buffer-size=0 stderr=false summary-interval=60 truncate-console-readout=true",
    ),
];

/// The options that are refused unless they have their defaults.
const FIXED: &[(Scope, &str, &str)] = &[
    (
        Scope::Global,
        "haul runs no command for a client",
        "on-download-start on-download-pause on-download-stop on-download-complete on-download-error
         on-bt-download-complete",
    ),
    (
        Scope::Global,
        "only the flags of `haul daemon` can set that",
        "ca-certificate certificate private-key load-cookies netrc-path interface multiple-interface input-file
         disable-ipv6=false rpc-allow-origin-all=false rpc-listen-all=false rpc-listen-port rpc-secret",
    ),
    (
        Scope::Global,
        "haul cannot do that",
        "metalink-file min-tls-version=TLSv1.2 rpc-certificate rpc-private-key rpc-secure=false
         rpc-user rpc-passwd rpc-max-request-size=16777216 save-cookies show-files=false stop=0 stop-with-process
         torrent-file",
    ),
    (
        Scope::Inherited,
        "haul cannot do that",
        "dry-run=false hash-check-only=false parameterized-uri=false ftp-type=binary metalink-base-uri
         metalink-language metalink-os metalink-version",
    ),
    (Scope::Inherited, "haul takes host keys from known_hosts", "ssh-host-key-md"),
    (Scope::Own, "haul saves all files of a Metalink under their own names", "select-file index-out"),
];

/// The names and defaults in a list of `name` and `name=default`.
fn entries(list: &'static str) -> impl Iterator<Item = (&'static str, &'static str)> {
    list.split_whitespace().map(|entry| entry.split_once('=').unwrap_or((entry, "")))
}

fn kind_of(default: &str) -> Kind {
    if default.parse::<bool>().is_ok() {
        Kind::Flag
    } else if default.parse::<u64>().is_ok() {
        Kind::Number(0)
    } else {
        Kind::Text
    }
}

fn all_specs() -> Vec<Spec> {
    let mut specs = Vec::new();
    for &(scope, kind, list) in EFFECTIVE {
        specs.extend(entries(list).map(|(name, default)| Spec { name, scope, kind, default }));
    }
    for &(scope, list) in TUNING {
        specs.extend(entries(list).map(|(name, default)| Spec { name, scope, kind: kind_of(default), default }));
    }
    for &(scope, why, list) in FIXED {
        specs.extend(entries(list).map(|(name, default)| Spec { name, scope, kind: Kind::Fixed(why), default }));
    }
    specs
}

/// All options by name.
pub(super) static SPECS: LazyLock<BTreeMap<&str, Spec>> =
    LazyLock::new(|| all_specs().into_iter().map(|spec| (spec.name, spec)).collect());

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_option_is_listed_twice() {
        assert_eq!(all_specs().len(), SPECS.len());
    }
}
