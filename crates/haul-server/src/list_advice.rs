//! Rewords what the readers of lists advise. They name the command's flags, and an upload has the form's options.

/// An option of the upload form that has a flag of the same meaning.
pub(crate) struct UploadOption {
    flag: &'static str,
    label: &'static str,
    /// Its name in the form and in the API.
    pub(crate) field: &'static str,
}

pub(crate) const ENCODING: UploadOption = UploadOption { flag: "--encoding", label: "Encoding", field: "encoding" };
pub(crate) const FORMAT: UploadOption = UploadOption { flag: "--format", label: "Format", field: "format" };
pub(crate) const URL_COLUMN: UploadOption =
    UploadOption { flag: "--url-column", label: "URL column", field: "url_column" };
pub(crate) const NAME_COLUMN: UploadOption =
    UploadOption { flag: "--name-column", label: "Name column", field: "name_column" };
pub(crate) const OPTIONS: [UploadOption; 4] = [ENCODING, FORMAT, URL_COLUMN, NAME_COLUMN];

/// The form has no templates.
const TEMPLATE_ADVICE: [&str; 2] =
    ["to make URLs from IDs or names, use --template", "to make URLs from IDs, use --template"];
const IN_PLACE_OF_TEMPLATE: &str = "each row needs a whole URL, such as https://example.org/file.zip";

impl UploadOption {
    /// What messages call it.
    pub(crate) fn mention(&self) -> String {
        format!("the option “{}”", self.label)
    }

    /// The option that a reworded message tells the user to set.
    pub(crate) fn mentioned_in(message: &str) -> Option<Self> {
        OPTIONS.into_iter().find(|option| message.contains(&option.mention()))
    }

    /// A space follows a flag only where a value does.
    fn reword(&self, message: &str) -> String {
        let flag = self.flag;
        let option = self.mention();
        message
            .replace(&format!("pass {flag} "), &format!("set {option} to "))
            .replace(&format!("pass {flag}"), &format!("set {option}"))
            .replace(&format!(", as in {flag} "), &format!(" in {option}, as in "))
            .replace(&format!(" {flag}"), &format!(" {option}"))
    }
}

pub(crate) fn without_flags(message: &str) -> String {
    let message = TEMPLATE_ADVICE
        .iter()
        .fold(message.to_owned(), |message, advice| message.replace(advice, IN_PLACE_OF_TEMPLATE));
    let message = message.replace("name its encoding,", &format!("name its encoding in {},", ENCODING.mention()));
    OPTIONS.iter().fold(message, |message, option| option.reword(&message))
}
