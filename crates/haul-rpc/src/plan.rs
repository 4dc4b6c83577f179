//! What a download's URIs and options mean to the engine.

use std::sync::Arc;
use std::time::Duration;

use haul_core::address::{Address, Scheme};
use haul_engine::Item;
use haul_engine::internals::{Bandwidth, IfNameTaken, KeyedItem, NameRules, RouteOptions};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::download::Download;
use crate::folders::Place;
use crate::options::Options;

/// aria2 keeps a file with this suffix beside each unfinished one.
pub(crate) const CONTROL_SUFFIX: &str = ".aria2";
/// A longer timeout is as good as none, and would overflow the clock.
const LONGEST_TIMEOUT_SECONDS: u64 = 365 * 24 * 3600;

fn saturating_u32(number: u64) -> u32 {
    number.try_into().unwrap_or(u32::MAX)
}

/// Puts the login of the options `user` and `password` into a URL that has none.
fn with_login(url: &str, user: Option<&str>, password: Option<&str>) -> String {
    let (Some(user), Some((scheme, rest))) = (user, url.split_once("://")) else { return url.into() };
    if rest.split(['/', '?', '#']).next().is_some_and(|authority| authority.contains('@')) {
        return url.into();
    }
    let [user, password] = [user, password.unwrap_or_default()].map(|text| utf8_percent_encode(text, NON_ALPHANUMERIC));
    format!("{scheme}://{user}:{password}@{rest}")
}

fn url_of(uri: &str, options: &Options) -> String {
    match Scheme::of(uri) {
        Some(Scheme::Http | Scheme::Https) => with_login(uri, options.get("http-user"), options.get("http-passwd")),
        Some(Scheme::Ftp | Scheme::Ftps | Scheme::Sftp) => {
            with_login(uri, options.get("ftp-user"), options.get("ftp-passwd"))
        }
        _ => uri.into(),
    }
}

/// The option `header` wins over those that stand for one header.
fn headers_of(download: &Download) -> Vec<(String, String)> {
    let options = &download.options;
    let mut headers = Vec::from_iter(options.headers().map(|(name, value)| (name.to_owned(), value.to_owned())));
    let own_uri = || download.uris.first().and_then(|uri| Address::parse(uri).ok()).map(|uri| without_login(&uri));
    let referer = match options.get("referer") {
        Some("*") => own_uri(),
        referer => referer.map(str::to_owned),
    };
    let no_cache = options.is_on("http-no-cache").then(|| "no-cache".to_owned());
    let single = [
        ("Referer", referer),
        ("User-Agent", options.get("user-agent").map(str::to_owned)),
        ("Cache-Control", no_cache.clone()),
        ("Pragma", no_cache),
    ];
    for (name, value) in single {
        if let Some(value) = value
            && !headers.iter().any(|(given, _)| given.eq_ignore_ascii_case(name))
        {
            headers.push((name.into(), value));
        }
    }
    headers
}

pub(crate) fn without_login(address: &Address) -> String {
    format!("{}{}", address.host().as_str(), address.target())
}

pub(crate) fn item_of(download: &Download) -> Item {
    let options = &download.options;
    let mut urls: Vec<String> = Vec::new();
    // aria2's users repeat a URI to get more connections to it.
    for url in download.uris.iter().map(|uri| url_of(uri, options)) {
        if !urls.contains(&url) {
            urls.push(url);
        }
    }
    let mut urls = urls.into_iter();
    let mut item = Item::new(urls.next().unwrap_or_default());
    item.mirrors = urls.collect();
    item.name = options.get("out").map(str::to_owned);
    item.checksum = options.checksum();
    item.size = download.size;
    item.headers = headers_of(download);
    item
}

/// The proxy for the scheme of the first URI serves all of them.
pub(crate) fn route_of(download: &Download) -> RouteOptions {
    let options = &download.options;
    let own_option = match download.uris.first().and_then(|uri| Scheme::of(uri)) {
        Some(Scheme::Http) => "http-proxy",
        Some(Scheme::Https | Scheme::S3) => "https-proxy",
        _ => "ftp-proxy",
    };
    let proxy = [own_option, "all-proxy"].into_iter().find_map(|name| {
        let proxy = options.get(name)?;
        let url = if proxy.contains("://") { proxy.into() } else { format!("http://{proxy}") };
        Some(with_login(&url, options.get(&format!("{name}-user")), options.get(&format!("{name}-passwd"))))
    });
    RouteOptions {
        proxy,
        no_proxy: options.get("no-proxy").map(str::to_owned),
        insecure: !options.is_on("check-certificate"),
    }
}

fn name_rules(options: &Options) -> NameRules {
    let repairs = options.is_on("check-integrity") && options.get("checksum").is_some();
    let if_taken = if options.is_on("allow-overwrite") || repairs {
        IfNameTaken::Replace
    } else if options.is_on("auto-file-renaming") {
        IfNameTaken::Number
    } else {
        IfNameTaken::Fail
    };
    NameRules {
        unfinished_suffix: Some(CONTROL_SUFFIX),
        keeps_same_length: options.is_on("continue"),
        keeps_current: options.is_on("conditional-get"),
        if_taken,
    }
}

/// The settings that a run cannot change, but for its route.
pub(crate) fn keyed_item_of(download: &Download, place: &Place, shared_bandwidth: Arc<Bandwidth>) -> KeyedItem {
    let options = &download.options;
    let per_server = options.given_number("max-connection-per-server");
    let for_all_servers = per_server.map(|most| most.saturating_mul(download.uris.len() as u64));
    // No tries stand for endless ones.
    let retries = options.given_number("max-tries").map(|tries| tries.checked_sub(1).unwrap_or(u64::MAX));
    KeyedItem {
        key: download.key.to_string(),
        folder: place.subfolder.clone(),
        names: name_rules(options),
        takes_servers_date: options.is_on("remote-time"),
        retries: retries.map(saturating_u32),
        timeout: options.given_number("timeout").map(|time| Duration::from_secs(time.min(LONGEST_TIMEOUT_SECONDS))),
        min_speed: options.given_number("lowest-speed-limit"),
        max_connections: options.given_number("split").into_iter().chain(for_all_servers).min().map(saturating_u32),
        shared_bandwidth,
        ..KeyedItem::default()
    }
}

/// All of a download that its run depends on. If this changes, the run must start again.
pub(crate) fn run_settings(download: &Download, any_place: &Place) -> impl PartialEq + use<> {
    let KeyedItem { names, takes_servers_date, retries, timeout, min_speed, max_connections, .. } =
        keyed_item_of(download, any_place, Arc::default());
    let limits = (retries, timeout, min_speed, max_connections);
    let dir = download.options.get("dir").map(str::to_owned);
    (item_of(download), route_of(download), dir, names, takes_servers_date, limits)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn download(uris: &[&str], given: &[(&str, &str)]) -> Download {
        let mut options = Options::default();
        for (name, value) in given {
            options.set(name, value);
        }
        Download::new(uris.iter().map(|&uri| uri.into()).collect(), options)
    }

    #[test]
    fn each_login_goes_only_to_its_protocol_and_one_in_the_uri_wins() {
        let uris = ["http://a/f?x@y", "ftp://b/f", "http://own:1@c/f", "http://a/f?x@y"];
        let item = item_of(&download(&uris, &[("http-user", "u"), ("http-passwd", "p@ /")]));
        assert_eq!(item.url, "http://u:p%40%20%2F@a/f?x@y");
        assert_eq!(item.mirrors, ["ftp://b/f", "http://own:1@c/f"]);
    }

    #[test]
    fn a_star_makes_the_uri_its_own_referer_without_its_login() {
        let item = item_of(&download(&["http://u:p@a/f?q"], &[("referer", "*")]));
        assert_eq!(item.headers, [("Referer".to_owned(), "http://a/f?q".to_owned())]);
    }

    #[test]
    fn the_proxy_of_the_scheme_wins() {
        let given = [("all-proxy", "all:1"), ("https-proxy", "http://tls:2"), ("all-proxy-user", "u")];
        let proxy = |uri| route_of(&download(&[uri], &given)).proxy.unwrap();
        assert_eq!([proxy("https://a/"), proxy("http://a/")], ["http://tls:2", "http://u:@all:1"]);
    }
}
