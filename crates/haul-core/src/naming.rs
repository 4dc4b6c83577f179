//! What an item is called, and whether two rows are the same item.
//!
//! [`check_row`] and [`place_row`] decide this for a folder, a bucket, shards, the server and a dry run alike. Each
//! keeps the names that it has given out in a [`NameIndex`] of its own.

use crate::address::Address;
use crate::cause::{Cause, CauseKind};
use crate::item::Item;
use crate::name::SafeName;

/// How a row without a name gets one from its URL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DerivedName {
    /// The last part of the path.
    #[default]
    FileName,
    /// The whole path.
    WholePath,
}

/// How a destination names its rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Naming {
    /// How a row without a name gets one.
    pub derived: DerivedName,
    /// If files are named for their content: the extensions that they can have, the likeliest first. A row then holds
    /// its name under all of them, since only its file will show which is right.
    pub extensions: &'static [&'static str],
}

impl Naming {
    /// The name that a row has until its content is known.
    fn provisional(self, name: SafeName) -> SafeName {
        let Some(likeliest) = self.extensions.first() else { return name };
        let is_own = |known: &&&str| name.extension().is_some_and(|own| own.eq_ignore_ascii_case(known));
        name.with_extension(self.extensions.iter().find(is_own).unwrap_or(likeliest))
    }
}

/// A row whose URL and name are valid.
#[derive(Clone, Debug)]
pub struct CheckedRow {
    /// Its URL and its mirrors, without those that haul cannot fetch. There is at least one.
    pub sources: Vec<Address>,
    /// The name that it asks for.
    pub name: SafeName,
    /// Whether that name comes from the URL, since the list gave none.
    pub is_derived: bool,
    /// See [`Naming::extensions`].
    pub extensions: &'static [&'static str],
}

impl CheckedRow {
    /// Whether `name` is the row's, under any of its extensions.
    fn may_be_called(&self, name: &str) -> bool {
        name == self.name.as_str()
            || self.extensions.iter().any(|extension| self.name.with_extension(extension).as_str() == name)
    }

    /// The items that have `name`, under any of the row's extensions.
    fn holders<I: NameIndex>(&self, index: &I, name: &SafeName) -> Result<Vec<I::Holder>, I::Error> {
        if self.extensions.is_empty() {
            return index.holders(name);
        }
        let mut holders = Vec::new();
        for extension in self.extensions {
            holders.extend(index.holders(&name.with_extension(extension))?);
        }
        Ok(holders)
    }
}

/// A row that is looking for its place.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    /// What [`check_row`] made of it.
    pub checked: &'a CheckedRow,
    /// Its URL, as the list has it.
    pub url: &'a str,
    /// Its checksum, as [`Checksum`](crate::checksum::Checksum) displays it.
    pub checksum: Option<&'a str>,
}

/// An item that has a name.
pub trait NameHolder {
    /// The name.
    fn name(&self) -> &str;
    /// Its URL, as the list had it.
    fn url(&self) -> &str;
    /// Its checksum, as [`Checksum`](crate::checksum::Checksum) displays it.
    fn checksum(&self) -> Option<&str>;
}

/// Which run an item belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListedBy {
    /// An earlier row of the run that is asking.
    ThisRun,
    /// Another run that is working on it now.
    OtherRun,
    /// A run that has ended.
    EarlierRun,
}

/// The names that have been given out in one destination.
pub trait NameIndex {
    /// The index's record of an item.
    type Holder: NameHolder;
    /// Why the index could not be read.
    type Error;

    /// The items that have `name`, in any letter case.
    fn holders(&self, name: &SafeName) -> Result<Vec<Self::Holder>, Self::Error>;

    /// The item that was stored with this [source key](Placement::New).
    fn holder_of_source(&self, key: &str) -> Result<Option<Self::Holder>, Self::Error>;

    /// Which run `holder` belongs to.
    fn listed_by(&self, holder: &Self::Holder) -> ListedBy;

    /// Whether the destination has, or may yet get, a file under the name of an earlier run's item.
    fn has_file(&self, holder: &Self::Holder) -> bool;

    /// Whether another list had this very row rejected, as when a report of failures is fed back in.
    fn was_rejected(&self, row: Candidate<'_>) -> Result<bool, Self::Error>;
}

/// Where a row belongs.
#[derive(Debug)]
pub enum Placement<H> {
    /// In a new item, which the index must now store.
    New {
        /// Its name.
        name: SafeName,
        /// What [`NameIndex::holder_of_source`] must find it by, if its URL does not lead to its name.
        source_key: Option<String>,
    },
    /// An earlier row of this run is the same item.
    Repeat(H),
    /// Another run has listed the same item, perhaps with another signature or checksum.
    Known(H),
    /// An earlier run had another URL under this name. Whether that file may be replaced is for the destination to say.
    NewUrl(H),
    /// The row fails.
    Rejected(Cause),
}

/// The usable URLs among `url` and its mirrors. One that haul cannot fetch is left out while there is one that it can.
///
/// Those of HTTP come first. The first gives the item its name and identity, and haul 0.1.0 knew no others.
pub fn usable_sources(url: &str, mirrors: &[String]) -> Result<Vec<Address>, Cause> {
    let mirrors = mirrors.iter().filter_map(|mirror| Address::parse(mirror).ok());
    let mut sources = match Address::parse(url) {
        Ok(first) => Vec::from_iter(std::iter::once(first).chain(mirrors)),
        Err(cause) => {
            let sources = Vec::from_iter(mirrors);
            if sources.is_empty() {
                return Err(cause);
            }
            sources
        }
    };
    sources.sort_by_key(|source| !source.scheme().is_http());
    Ok(sources)
}

/// Checks a row's URLs and name, and derives a name if it has none.
pub fn check_row(item: &Item, naming: Naming) -> Result<CheckedRow, Cause> {
    if let Some(cause) = &item.failure {
        return Err(cause.clone());
    }
    if let Some(problem) = &item.problem {
        return Err(Cause::new(CauseKind::BadRow, problem.as_str()));
    }
    let sources = usable_sources(&item.url, &item.mirrors)?;
    let given = item.name.as_deref().filter(|name| !name.is_empty());
    let name = match (given, naming.derived) {
        (Some(name), _) => SafeName::from_list(name)?,
        (None, DerivedName::FileName) => SafeName::from_url(&sources[0]),
        (None, DerivedName::WholePath) => SafeName::from_url_path(&sources[0]),
    };
    Ok(CheckedRow {
        sources,
        name: naming.provisional(name),
        is_derived: given.is_none(),
        extensions: naming.extensions,
    })
}

/// Decides whether a row is a new item or one that `index` has, and what a new one is called.
pub fn place_row<I: NameIndex>(index: &I, row: Candidate<'_>) -> Result<Placement<I::Holder>, I::Error> {
    if row.checked.is_derived { place_unnamed(index, row) } else { place_named(index, row) }
}

/// The names to try, in order, for an item whose server suggests `wanted`: that name, and then three with suffixes.
pub fn names_for_suggestion(wanted: &SafeName, url: &str) -> [SafeName; 4] {
    let [short, long] = wanted.alternatives(&source_key(url));
    // Two rows that differ only in a token have the same key, but not the same URL.
    let [_, exact] = wanted.alternatives(url);
    [wanted.clone(), short, long, exact]
}

/// A free number that is 0 or follows a taken one: the first, if those that are taken have no gaps. A million rows may
/// want one name, so this doubles its steps and then halves them.
pub fn first_free<E>(is_taken: impl Fn(u64) -> Result<bool, E>) -> Result<u64, E> {
    let mut lowest = 0;
    let mut free = 0;
    while is_taken(free)? {
        lowest = free + 1;
        free = 2 * free + 1;
    }
    while lowest < free {
        let middle = lowest.midpoint(free);
        if is_taken(middle)? {
            lowest = middle + 1;
        } else {
            free = middle;
        }
    }
    Ok(free)
}

/// The name that a redirect's target gives a file that was listed at `listed`, if it gives a better one.
pub fn name_from_target(target: &Address, listed: &Address) -> Option<SafeName> {
    // A store's key or a script's name is no reason to give up a name with an extension.
    let is_worse = target.file_name().is_none() && listed.file_name().is_some();
    if is_worse || target.url().path().ends_with('/') {
        return None;
    }
    Some(SafeName::from_url(target)).filter(|name| *name != SafeName::from_url(listed))
}

/// What the index finds an item by once its server has named it.
pub fn source_key(url: &str) -> String {
    match Address::parse(url) {
        Ok(address) => address.identity_unnamed().into(),
        Err(_) => url.into(),
    }
}

/// The cause for an item whose name is taken with every suffix.
pub fn no_free_name() -> Cause {
    Cause::new(CauseKind::BadName, "other URLs have this name and its variants")
}

fn address_of(holder: &impl NameHolder) -> Option<Address> {
    Address::parse(holder.url()).ok()
}

fn has_exact_url(holder: &impl NameHolder, row: Candidate<'_>) -> bool {
    holder.url() == row.url || address_of(holder).as_ref() == row.checked.sources.first()
}

/// The placement of a row that is the same item as `holder`.
fn same_item<I: NameIndex>(index: &I, holder: I::Holder, row: Candidate<'_>) -> Placement<I::Holder> {
    let has_other_checksum = row.checksum.is_some() && row.checksum != holder.checksum();
    match index.listed_by(&holder) {
        ListedBy::ThisRun | ListedBy::OtherRun if has_other_checksum => {
            Placement::Rejected(Cause::new(CauseKind::BadRow, "an earlier row has this file with another checksum"))
        }
        ListedBy::ThisRun => Placement::Repeat(holder),
        ListedBy::OtherRun | ListedBy::EarlierRun => Placement::Known(holder),
    }
}

/// A name from the list is never changed, so a second URL under it fails.
fn place_named<I: NameIndex>(index: &I, row: Candidate<'_>) -> Result<Placement<I::Holder>, I::Error> {
    let name = &row.checked.name;
    let clash = |why| Ok(Placement::Rejected(Cause::new(CauseKind::BadName, why)));
    let holders = row.checked.holders(index, name)?;
    let Some(holder) = holders.into_iter().find(|holder| row.checked.may_be_called(holder.name())) else {
        return Ok(Placement::New { name: name.clone(), source_key: None });
    };
    if has_exact_url(&holder, row) {
        return Ok(same_item(index, holder, row));
    }
    let listed_by = index.listed_by(&holder);
    if listed_by == ListedBy::ThisRun || index.was_rejected(row)? {
        if !row.checked.extensions.is_empty() {
            return clash("an earlier row gives this name, but for any extension, to another URL");
        }
        return clash("an earlier row gives this name to another URL");
    }
    let is_resigned =
        address_of(&holder).is_some_and(|earlier| earlier.identity() == row.checked.sources[0].identity());
    if is_resigned {
        return Ok(same_item(index, holder, row));
    }
    if listed_by == ListedBy::OtherRun {
        return clash("another run in this folder is saving another URL under this name");
    }
    Ok(Placement::NewUrl(holder))
}

/// A derived name that is taken gets a suffix, which depends on the URL alone and so is the same on every run.
fn place_unnamed<I: NameIndex>(index: &I, row: Candidate<'_>) -> Result<Placement<I::Holder>, I::Error> {
    let name = &row.checked.name;
    let exact_url = row.checked.sources[0].url().as_str();
    let identity = row.checked.sources[0].identity_unnamed();
    let mut holders = row.checked.holders(index, name)?;

    let mut found = if identity == exact_url { None } else { index.holder_of_source(exact_url)? };
    if found.is_none() {
        let has_identity = |holder: &I::Holder| holder.url() == row.url || source_key(holder.url()) == identity;
        found = match holders.iter().position(has_identity) {
            Some(position) => Some(holders.swap_remove(position)),
            None => index.holder_of_source(&identity)?,
        };
    }
    let key = match found {
        // Two rows of one run that differ in a token are not shown to be one file, so this is a new item.
        Some(holder) if index.listed_by(&holder) == ListedBy::ThisRun && !has_exact_url(&holder, row) => {
            holders = row.checked.holders(index, name)?;
            exact_url
        }
        Some(holder) => return Ok(same_item(index, holder, row)),
        None => &identity,
    };

    if holders.is_empty() {
        let source_key = if key == identity { None } else { Some(key.into()) };
        return Ok(Placement::New { name: name.clone(), source_key });
    }
    // A mistyped URL that failed must not push its corrected form off the name.
    if let [holder] = &holders[..]
        && row.checked.may_be_called(holder.name())
        && index.listed_by(holder) == ListedBy::EarlierRun
        && !index.has_file(holder)
        && index.holder_of_source(&source_key(holder.url()))?.is_none()
    {
        return Ok(Placement::NewUrl(holders.swap_remove(0)));
    }
    for name in name.alternatives(key) {
        if row.checked.holders(index, &name)?.is_empty() {
            return Ok(Placement::New { name, source_key: Some(key.into()) });
        }
    }
    Ok(Placement::Rejected(no_free_name()))
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use super::*;

    #[test]
    fn the_first_free_number_follows_the_taken_ones() {
        for count in (0..70).chain([1 << 40]) {
            assert_eq!(first_free(|number| Ok::<_, Infallible>(number < count)).unwrap(), count);
        }
    }

    #[derive(Clone, Debug)]
    struct Named {
        name: SafeName,
        url: String,
        checksum: Option<String>,
        source_key: Option<String>,
        listed_by: ListedBy,
    }

    impl NameHolder for Named {
        fn name(&self) -> &str {
            self.name.as_str()
        }

        fn url(&self) -> &str {
            &self.url
        }

        fn checksum(&self) -> Option<&str> {
            self.checksum.as_deref()
        }
    }

    #[derive(Default)]
    struct Index(Vec<Named>);

    impl NameIndex for Index {
        type Holder = Named;
        type Error = Infallible;

        fn holders(&self, name: &SafeName) -> Result<Vec<Named>, Infallible> {
            Ok(self.0.iter().filter(|item| item.name.folded() == name.folded()).cloned().collect())
        }

        fn holder_of_source(&self, key: &str) -> Result<Option<Named>, Infallible> {
            Ok(self.0.iter().find(|item| item.source_key.as_deref() == Some(key)).cloned())
        }

        fn listed_by(&self, holder: &Named) -> ListedBy {
            holder.listed_by
        }

        fn has_file(&self, _: &Named) -> bool {
            true
        }

        fn was_rejected(&self, _: Candidate<'_>) -> Result<bool, Infallible> {
            Ok(false)
        }
    }

    impl Index {
        /// Places a row, and says what became of it.
        fn add(&mut self, item: Item) -> String {
            let checked = check_row(&item, Naming::default()).unwrap();
            let checksum = item.checksum.map(|checksum| checksum.to_string());
            let Ok(placement) =
                place_row(self, Candidate { checked: &checked, url: &item.url, checksum: checksum.as_deref() });
            match placement {
                Placement::New { name, source_key } => {
                    let listed_by = ListedBy::ThisRun;
                    self.0.push(Named { name: name.clone(), url: item.url, checksum, source_key, listed_by });
                    format!("new {name}")
                }
                Placement::Repeat(holder) => format!("repeat {}", holder.name),
                Placement::Known(holder) => format!("known {}", holder.name),
                Placement::NewUrl(holder) => format!("new URL {}", holder.name),
                Placement::Rejected(cause) => cause.kind().code(),
            }
        }

        fn end_run(&mut self) {
            for item in &mut self.0 {
                item.listed_by = ListedBy::EarlierRun;
            }
        }
    }

    #[test]
    fn unnamed_rows_that_clash_get_suffixes_and_find_them_again() {
        let urls = ["a/x.csv", "b/x.csv", "b/X.CSV", "p.jpg?token=A", "p.jpg?token=B"];
        let items = urls.map(|path| Item::new(format!("http://a.test/{path}")));
        let mut index = Index::default();
        let first = items.clone().map(|item| index.add(item));
        assert_eq!([&first[0], &first[3]], ["new x.csv", "new p.jpg"]);
        assert!(first[1].starts_with("new x-") && first[2].starts_with("new X-") && first[4].starts_with("new p-"));

        let again = items.clone().map(|item| index.add(item));
        assert_eq!(again, first.clone().map(|line| line.replace("new", "repeat")));
        index.end_run();
        assert_eq!(items.map(|item| index.add(item)), first.map(|line| line.replace("new", "known")));
    }

    #[test]
    fn a_given_name_belongs_to_one_url_and_one_checksum_in_a_run() {
        let row = |url: &str| Item::new(format!("http://a.test/{url}")).named("f");
        let mut index = Index::default();
        assert_eq!(index.add(row("a?sig=1")), "new f");
        assert_eq!(index.add(row("a?sig=1")), "repeat f");
        assert_eq!(index.add(row("b")), "bad_name");
        assert_eq!(index.add(row("a?sig=1").with_checksum("crc32:cbf43926".parse().unwrap())), "bad_row");
        index.end_run();
        assert_eq!(index.add(row("a?sig=2")), "known f");
        assert_eq!(index.add(row("b")), "new URL f");
    }
}
