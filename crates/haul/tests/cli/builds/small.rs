//! The downloader without its optional features.

use haul_testkit::Folder;

use super::build::{Build, variable};

fn small_build() -> Build {
    Build::run_by(&format!("'{}'", variable("HAUL_SMALL")))
}

#[test]
#[ignore = "needs a build of its own; scripts/test runs it"]
fn it_fetches_a_list() {
    small_build().assert_fetches_a_list();
}

#[test]
#[ignore = "needs a build of its own; scripts/test runs it"]
fn it_names_the_feature_that_it_lacks() {
    let haul = small_build();
    for (arguments, feature) in [
        (&["serve"][..], "server"),
        (&["worker"], "fleet"),
        (&["daemon"], "daemon"),
        (&["-i", "list.csv", "--image-size", "64"], "pictures"),
    ] {
        haul.run(&Folder::new(), arguments).exits(2).says(&format!("built without the feature `{feature}`"));
    }
}
