//! Who a request signs in as on FTP and SFTP.

use haul_core::request::FetchRequest;
use http::header::AUTHORIZATION;

use super::item::ItemAccess;
use super::job::JobAccess;
use super::login::Login;

/// The first login of the URL, the item, the job, the site and `.netrc`. If that has no password, it gets the first one
/// that the others have for the same user.
pub(crate) fn login_for(request: &FetchRequest, job: &JobAccess, item: &ItemAccess) -> Option<Login> {
    let address = &request.address;
    let from_netrc = |(user, password)| Login::new(user, password);
    let mut logins = Vec::from_iter(Login::in_url(address));
    if let Some(listed) = &request.listed {
        logins.extend(Login::in_url(listed));
        let of_item = item.headers().iter().find(|(name, _)| name == AUTHORIZATION);
        logins.extend(of_item.and_then(|(_, value)| Login::in_header(value)));
        logins.extend(job.headers.get(AUTHORIZATION).and_then(Login::in_header));
    }
    // What is stored for a host goes to it after a redirect too, but never in the clear if the list said https.
    if request.has_cleartext_source || address.is_encrypted() {
        let of_site = job.site_headers(address.host()).and_then(|headers| headers.get(AUTHORIZATION));
        logins.extend(of_site.and_then(Login::in_header));
        logins.extend(job.netrc.login(address.url().host_str()?).and_then(from_netrc));
        // The default login goes only to listed hosts, so that no redirect can collect it.
        if request.listed.is_some() {
            logins.extend(job.netrc.default_login().and_then(from_netrc));
        }
    }
    let user = logins.first()?.user.clone();
    let password = logins.into_iter().filter(|login| login.user == user).find_map(|login| login.password);
    Some(Login { user, password })
}

#[cfg(test)]
mod tests {
    use haul_core::address::Address;

    use super::super::netrc::Netrc;
    use super::*;
    use crate::AccessOptions;

    #[test]
    fn the_nearest_login_wins_and_no_redirect_collects_one() {
        let options = AccessOptions { login: Some(("job".into(), "j:1".into())), ..AccessOptions::default() };
        let mut job = JobAccess::new(&options, &[]).unwrap();
        job.netrc = Netrc::parse("machine a login ann password n default login any password d");
        let login = |request: &FetchRequest| {
            let login = login_for(request, &job, &ItemAccess::default());
            login.map(|login| format!("{} {}", login.user, login.password.unwrap_or_default())).unwrap_or_default()
        };
        let listed = |url| FetchRequest::new(Address::parse(url).unwrap());
        let redirected = |url| FetchRequest { listed: None, ..listed(url) };
        assert_eq!(login(&listed("ftp://u%40b:p%2F@a/f")), "u@b p/");
        assert_eq!(login(&listed("ftp://a/f")), "job j:1");
        assert_eq!(login(&listed("sftp://ann@a/f")), "ann n");
        assert_eq!(login(&listed("sftp://bob@a/f")), "bob ");
        assert_eq!(login(&redirected("ftp://a/f")), "ann n");
        assert_eq!(login(&redirected("ftp://b/f")), "");
        assert_eq!(login(&FetchRequest { has_cleartext_source: false, ..redirected("ftp://a/f") }), "");
    }
}
