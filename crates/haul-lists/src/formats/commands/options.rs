//! What the options of wget and curl mean for a download, after their manuals.

/// The program that a command is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Program {
    Wget,
    Curl,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Meaning {
    Url,
    /// The file's name.
    Output,
    /// curl's `-O`, which stands in for an [`Output`](Self::Output).
    RemoteName,
    Folder,
    Header,
    /// The value of this header.
    HeaderValue(&'static str),
    /// Cookies, or a file of them.
    Cookie,
    Method,
    NoGlobs,
    /// What follows is a command of its own.
    Next,
    /// The command asks for something else than the files at its URLs.
    NoDownload {
        takes_value: bool,
    },
    /// haul does this anyway, or it changes nothing about the file.
    Harmless {
        takes_value: bool,
    },
    /// It is left out with a warning.
    Ignored {
        takes_value: bool,
    },
    /// The same, and whether it takes a value is not known.
    Unknown,
}

impl Meaning {
    pub(super) fn takes_value(self) -> bool {
        match self {
            Self::RemoteName | Self::NoGlobs | Self::Next | Self::Unknown => false,
            Self::NoDownload { takes_value } | Self::Harmless { takes_value } | Self::Ignored { takes_value } => {
                takes_value
            }
            _ => true,
        }
    }
}

/// Options without their dashes.
type OptionTable = &'static [(Meaning, &'static str)];

const WGET: OptionTable = &[
    (Meaning::Output, "O output-document"),
    (Meaning::Folder, "P directory-prefix"),
    (Meaning::Header, "header"),
    (Meaning::HeaderValue("User-Agent"), "U user-agent"),
    (Meaning::HeaderValue("Referer"), "referer"),
    (Meaning::Method, "method"),
    (Meaning::NoDownload { takes_value: true }, "i input-file post-data post-file body-data body-file"),
    (Meaning::NoDownload { takes_value: false }, "r recursive m mirror p page-requisites spider"),
    // `-nv`, `-nc` and their like are `-n` with a value.
    (Meaning::Harmless { takes_value: true }, "n o output-file a append-output t tries progress waitretry"),
    (
        Meaning::Harmless { takes_value: false },
        "c continue q quiet v verbose no-verbose show-progress no-clobber b background S server-response \
         content-disposition retry-connrefused",
    ),
    (
        Meaning::Ignored { takes_value: true },
        "e execute B base T timeout dns-timeout connect-timeout read-timeout w wait Q quota l level A accept R reject \
         D domains I include-directories X exclude-directories limit-rate user password http-user http-password \
         ftp-user ftp-password proxy-user proxy-password load-cookies save-cookies cut-dirs ca-certificate \
         ca-directory certificate private-key secure-protocol max-redirect bind-address config restrict-file-names \
         retry-on-http-error compression",
    ),
];

const CURL: OptionTable = &[
    (Meaning::Url, "url"),
    (Meaning::Output, "o output"),
    (Meaning::RemoteName, "O remote-name"),
    (Meaning::Folder, "output-dir"),
    (Meaning::Header, "H header"),
    (Meaning::HeaderValue("User-Agent"), "A user-agent"),
    (Meaning::HeaderValue("Referer"), "e referer"),
    (Meaning::Cookie, "b cookie"),
    (Meaning::Method, "X request"),
    (Meaning::NoGlobs, "g globoff"),
    (Meaning::Next, ": next"),
    (
        Meaning::NoDownload { takes_value: true },
        "d data data-raw data-binary data-ascii data-urlencode json F form form-string T upload-file K config r range \
         url-query",
    ),
    (Meaning::NoDownload { takes_value: false }, "I head"),
    (
        Meaning::Harmless { takes_value: true },
        "C continue-at retry retry-delay retry-max-time w write-out parallel-max",
    ),
    (
        Meaning::Harmless { takes_value: false },
        "L location s silent S show-error f fail fail-with-body # progress-bar no-progress-meter v verbose compressed \
         create-dirs remote-name-all J remote-header-name Z parallel retry-all-errors retry-connrefused",
    ),
    (
        Meaning::Ignored { takes_value: true },
        "u user U proxy-user x proxy preproxy noproxy socks5 socks5-hostname oauth2-bearer aws-sigv4 netrc-file c \
         cookie-jar D dump-header E cert key pass cacert capath m max-time connect-timeout limit-rate max-redirs \
         max-filesize y speed-time Y speed-limit z time-cond resolve connect-to interface proto proto-redir stderr \
         proxy-header doh-url rate",
    ),
];

/// The meaning of an option, given without its dashes.
pub(super) fn meaning(program: Program, option: &str) -> Meaning {
    let table = if program == Program::Wget { WGET } else { CURL };
    let known = table.iter().find(|(_, names)| names.split(' ').any(|name| name == option));
    known.map_or(Meaning::Unknown, |&(meaning, _)| meaning)
}
