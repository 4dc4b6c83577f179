//! The look-up services that the flags and the environment set up. Keys come from the environment alone, since other
//! users of a machine can read a command line.

use anyhow::{Error, Result, bail};
use haul_books::{Amazon, AmazonKeys, ApiClient, GoogleBooks, OpenLibrary, Service};

use crate::flags::LookupFlags;

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// In the order in which they are tried.
pub(crate) fn of(flags: &LookupFlags) -> Result<Vec<Box<dyn Service>>> {
    let client = ApiClient::new(&crate::config::lookup_connections(flags)?)?;
    let open_library =
        OpenLibrary::new(&client, flags.open_library.as_deref().unwrap_or(OpenLibrary::URL), flags.contact.as_deref());
    let mut services: Vec<Box<dyn Service>> = vec![Box::new(open_library.map_err(Error::msg)?)];
    match (variable("HAUL_GOOGLE_BOOKS_KEY"), flags.google_books.as_deref()) {
        (Some(key), url) => services
            .push(Box::new(GoogleBooks::new(&client, url.unwrap_or(GoogleBooks::URL), &key).map_err(Error::msg)?)),
        (None, Some(_)) => bail!("Google Books needs a key in HAUL_GOOGLE_BOOKS_KEY"),
        (None, None) => {}
    }
    match ["HAUL_AMAZON_ID", "HAUL_AMAZON_SECRET", "HAUL_AMAZON_TAG"].map(variable) {
        [Some(id), Some(secret), Some(tag)] => {
            let version = variable("HAUL_AMAZON_VERSION").unwrap_or("3.1".into());
            let marketplace = variable("HAUL_AMAZON_MARKETPLACE").unwrap_or("www.amazon.com".into());
            let keys = AmazonKeys { id, secret, version, tag, marketplace };
            services.push(Box::new(Amazon::new(&client, flags.amazon.as_deref(), keys).map_err(Error::msg)?));
        }
        [None, None, None] if flags.amazon.is_none() => {}
        _ => bail!("Amazon needs all of HAUL_AMAZON_ID, HAUL_AMAZON_SECRET and HAUL_AMAZON_TAG"),
    }
    Ok(services)
}
