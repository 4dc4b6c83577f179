//! The XML of S3's and STS's replies, which has text only in its innermost elements.

use quick_xml::events::Event;

/// An element that has ended.
pub struct Element<'a> {
    /// The name of the element that holds it, which is empty for the root.
    pub parent: &'a str,
    /// Its name.
    pub name: &'a str,
    /// Its text, with all spaces. It means nothing if there are elements inside.
    pub text: &'a str,
}

/// Calls `each` with every element as it ends. Fails with the reason unless `xml` is whole and well formed.
pub fn visit(xml: &[u8], mut each: impl FnMut(Element<'_>)) -> Result<(), String> {
    let xml = str::from_utf8(xml).map_err(|error| error.to_string())?;
    let mut reader = quick_xml::Reader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;
    let mut open: Vec<String> = Vec::new();
    let mut text = String::new();
    loop {
        match reader.read_event().map_err(|error| error.to_string())? {
            Event::Start(start) => {
                open.push(start.local_name().as_ref().to_owned());
                text.clear();
            }
            Event::Text(piece) => text.push_str(&piece),
            Event::CData(piece) => text.push_str(&piece),
            Event::GeneralRef(name) => {
                let escaped = format!("&{};", &*name);
                text.push_str(&quick_xml::escape::unescape(&escaped).map_err(|error| error.to_string())?);
            }
            Event::End(_) => {
                let name = open.pop().unwrap_or_default();
                each(Element { parent: open.last().map_or("", String::as_str), name: &name, text: &text });
                text.clear();
            }
            Event::Eof if open.is_empty() => return Ok(()),
            Event::Eof => return Err("it is cut short".into()),
            _ => {}
        }
    }
}

/// The text of the first element called `name` inside one called `parent`. A fault after it does not matter.
pub fn find(xml: &[u8], parent: &str, name: &str) -> Option<String> {
    let mut found = None;
    let _ = visit(xml, |element| {
        if found.is_none() && element.parent == parent && element.name == name {
            found = Some(element.text.trim().to_owned());
        }
    });
    found
}
