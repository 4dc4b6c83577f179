//! Scripts of wget and curl commands, and curl's config files.

use super::spellings::assert_all_give;
use super::*;

#[test]
fn every_way_to_write_the_commands_gives_the_same_items() {
    let texts = [
        format!("wget -c -O 'café 1.xml' {A}\ncurl -L \"{B}\" -o sub/b.jpg\n"),
        format!(
            "#!/bin/sh\nset -e\nwget --output-document=café\\ 1.xml {A} # one\nwget -nv -P sub '{B}' 2>&1 &\nwait\n"
        ),
        format!("curl -sSL {A} > \"café 1.xml\" && mkdir sub && cd sub; curl -fO {B}\n"),
        format!("(cd other); echo 'see {A}'\n/usr/bin/curl -o 'café 1.xml' {A} --next --output-dir sub -O '{B}'\n"),
        format!("BASE=http://h.test/x\nwget -qO- \"${{BASE}}/a.xml\" >'café 1.xml'\nwget -t 3 -Osub/b.jpg {B}\n"),
        format!("url = \"{A}\"\noutput = \"café 1.xml\"\nurl = \"{B}\"\noutput = \"sub/b.jpg\"\n"),
        format!("URL = {A}\nOutput = \"café 1.xml\"\nURL = {B}\nOutput = sub/b.jpg\n"),
        format!("# files\nlocation\n-o \"café 1.xml\"\n--url {A}\nnext\noutput: sub/b.jpg\nurl=\"{B}\"\n"),
    ];
    assert_all_give(&texts, &named());
}

#[test]
fn headers_go_with_their_command_and_a_login_is_named_but_not_shown() {
    let script = read(
        "l",
        format!("curl '{A}' \\\r\n  -H 'X-Key: a:b' -H 'Accept-Encoding: br' \\\n  -u ann:secret\ncurl {A}\n"),
    );
    let config = read("l", format!("url = {A}\nheader = \"X-Key: a:b\"\nuser = ann:secret\nnext\nurl = {A}\n"));
    for read in [script, config] {
        assert_eq!(read.items[0].headers, [("X-Key".into(), "a:b".into())]);
        assert_eq!((read.items.len(), read.items[1].headers.len()), (2, 0));
        assert!(read.warns_of("-u") && !read.warns_of("secret"), "{read:?}");
    }
}

#[test]
fn what_only_a_shell_could_tell_fails_its_row() {
    let cases = [
        ("wget http://h.test/$UNSET.jpg", "never run"),
        ("wget -O \"$(touch ran)\" http://h.test/a", "never run"),
        ("N=1\nfor N in 1 2; do wget http://h.test/$N; done", "never run"),
        ("N=1\nif true; then N=2; fi\nwget http://h.test/$N", "never run"),
        ("curl -d a=1 http://h.test/a", "with -d"),
        ("wget -r http://h.test/", "with -r"),
        ("wget -i more.txt", "no URL of its own"),
        ("curl 'http://h.test/[1-3].jpg'", "not expanded"),
        ("wget http://h.test/{1..3}.jpg", "not expanded"),
        ("wget http://h.test/a.{jpg,txt}", "not expanded"),
        ("git clone http://h.test/a", "no plain wget or curl"),
        ("wget 'http://h.test/a", "never closed"),
    ];
    for (lines, problem) in cases {
        let brief = read("l.sh", format!("{lines}\nwget 'http://h.test/$1'\n")).brief();
        assert!(brief.len() == 2 && brief[0].contains(problem) && brief[1] == " <- http://h.test/$1", "{brief:?}");
    }
    assert!(read("l", "#!/bin/sh\nwget \"$1\"\n").error.unwrap().contains("never run"));
}

#[test]
fn a_file_that_is_called_curl_is_no_command() {
    assert_eq!(read("l", format!("curl {A}\nzlib {A}\n")).brief(), [format!("curl <- {A}"), format!("zlib <- {A}")]);
    assert_eq!(read("l", format!("wget,{A}\n")).brief(), [format!("wget <- {A}")]);
}

#[test]
fn a_missing_output_is_warned_of() {
    assert!(read("l", format!("url = {A}\nurl = {B}\noutput = b\n")).warns_of("paired in order"));
}

#[test]
fn a_long_config_keeps_each_name_with_its_url() {
    let text: String = (0..30_000).map(|n| format!("url = {A}?{n}\noutput = {n}\n")).collect();
    assert!(read("l", text).brief().into_iter().eq((0..30_000).map(|n| format!("{n} <- {A}?{n}"))));
}

#[test]
fn the_value_of_an_unknown_option_is_not_shown_as_a_row() {
    let script =
        read("l", format!("wget --http-passwd secret {A}\ncurl {A} --proxy-pass secret\nwget --unknown {A}\n"));
    assert_eq!(script.brief(), vec![format!(" <- {A}"); 3]);
    assert!(script.warns_of("--http-passwd") && !script.warns_of("secret"));
    assert_eq!(read("l", format!("wget -q {A}\nwget --unknown h.test\n")).items[1].url, "h.test");
}

#[test]
fn a_url_that_is_piped_into_a_command_fails_its_row() {
    for line in ["echo http://h.test/a | xargs wget", "printf '%s' http://h.test/a|wget -i -"] {
        let brief = read("l.sh", format!("wget -q {A}\n{line}\n")).brief();
        assert_eq!(brief[1..], ["2: this is no plain wget or curl command"], "{line}");
    }
    let logged = format!("echo {A} | tee log\necho {A} || wget -q {A}\n");
    assert_eq!(read("l.sh", format!("wget -q {A}\n{logged}")).brief(), vec![format!(" <- {A}"); 2]);
}
