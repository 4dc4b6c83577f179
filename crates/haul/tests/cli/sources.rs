//! FTP, SFTP and buckets in the rest of the product: lists, mirrors, destinations, workers and the server.

use haul_testkit::{
    FakeFtp, FakeSftp, Folder, Moto, Origin, Reply, SftpQuirks, Socks, Sshd, aws_variables, content, sha256,
};

use crate::run::*;
use crate::server::Server;

const LOGIN: &str = "ann:sesame";

/// The same files by each protocol.
struct Sources {
    files: Folder,
    ftp: FakeFtp,
    sftp: FakeSftp,
    s3: Origin,
}

impl Sources {
    fn start() -> Self {
        let files = Folder::new();
        let root = files.path().to_owned();
        let s3 =
            Origin::answering(move |request| match std::fs::read(root.join(&request.path()["/bucket/".len()..])) {
                Ok(bytes) => Reply::file(request, bytes),
                Err(_) => Reply::status(404),
            });
        let sources = Self {
            ftp: FakeFtp::serving(files.path()).start(),
            sftp: FakeSftp::start(SftpQuirks::default()),
            s3: s3.start(),
            files,
        };
        sources.put("f.bin", &file());
        sources
    }

    fn put(&self, name: &str, bytes: &[u8]) {
        self.files.write(name, bytes);
        self.sftp.put(name, bytes);
    }

    /// A file's URLs on FTP, on SFTP and in the bucket, with `login` before the hosts of the first two.
    fn urls(&self, name: &str, login: &str) -> [String; 3] {
        let [ftp, sftp] = [self.ftp.url(&format!("/{name}")), self.sftp.url(name)];
        [
            ftp.replace("//", &format!("//{login}@")),
            sftp.replace("//", &format!("//{login}@")),
            format!("s3://bucket/{name}"),
        ]
    }

    fn trust(&self, home: &Folder) {
        home.write(".ssh/known_hosts", self.sftp.known_host());
    }

    fn haul(&self, folder: &Folder, arguments: &[&str]) -> Ended {
        self.trust(folder);
        finish(folder.command(HAUL, arguments).envs(aws_variables(self.s3.port())).spawn().unwrap())
    }
}

fn file() -> Vec<u8> {
    content("f", 100_000)
}

/// Rows that name the files `f0`, `f1` and so on.
fn numbered(urls: &[String]) -> Folder {
    with_rows(urls.iter().enumerate().map(|(n, url)| format!("f{n},{url},")))
}

#[test]
fn a_list_and_its_checksums_come_from_any_source() {
    let sources = Sources::start();
    sources.put("names.csv", b"file\nf.bin\n");
    sources.put("SUMS", format!("{}  f.bin\n", sha256(&file())).as_bytes());
    sources.put("WRONG", format!("{}  f.bin\n", sha256(b"")).as_bytes());
    for base in sources.urls("", LOGIN) {
        let folder = Folder::new();
        let [list, template] = ["names.csv", "{file}"].map(|name| format!("{base}{name}"));
        let get = |sums| {
            sources.haul(&folder, &["-i", &list, "--template", &template, "--checksums", &format!("{base}{sums}")])
        };
        get("WRONG").exits(1).says("SHA-256").never_says("sesame");
        get("SUMS").succeeds();
        assert!(folder.read("f.bin") == file());
    }
}

#[test]
fn a_pipe_a_check_and_socks_work_with_any_source() {
    let sources = Sources::start();
    for url in sources.urls("f.bin", LOGIN) {
        let folder = Folder::new();
        let socks = Socks::start();
        assert!(sources.haul(&folder, &[&url, "-o", "-", "--proxy", &socks.url()]).succeeds().stdout == file());
        assert!(socks.connections() > 0, "{url}");

        let planned = &sources.haul(&folder, &[&url, "--check"]).succeeds().json_lines()[0];
        assert_eq!((&planned["action"], &planned["bytes"]), (&"fetch".into(), &file().len().into()), "{url}");
        assert_eq!(folder.names(""), [""; 0]);
    }
}

#[test]
fn any_source_stands_in_for_a_mirror_that_lacks_the_file() {
    let sources = Sources::start();
    let missing = sources.urls("missing", LOGIN).join("\t");
    let dead = Origin::answering(|_| Reply::status(404)).start();
    for url in sources.urls("f.bin", LOGIN) {
        let folder = Folder::new();
        folder.write("list", format!("{missing}\t{url}\t{}\n", dead.url("/by-http.bin")));
        sources.haul(&folder, &["-i", "list"]).succeeds();
        assert!(folder.read("by-http.bin") == file());
    }
}

#[test]
fn a_missing_file_has_a_cause_code_that_can_be_accepted() {
    let sources = Sources::start();
    let folder = numbered(&sources.urls("missing", LOGIN));
    sources.haul(&folder, GET_LIST).exits(1).never_says("sesame");
    let report = folder.haul(&["report", "-d", "out", "--format", "jsonl"]).json_lines();
    let codes = Vec::from_iter(report.iter().map(|row| row["cause_code"].as_str().unwrap()));
    assert_eq!(codes, ["not_found", "not_found", "http_404"]);
    sources.haul(&folder, &[GET_LIST, &["--accept-failure", "not_found,http_404"]].concat()).succeeds();
}

#[test]
fn a_redirect_leads_to_ftp_without_the_login_and_never_to_the_users_keys() {
    let sources = Sources::start();
    let targets = [sources.ftp.url("/f.bin"), sources.sftp.url("f.bin"), "s3://bucket/f.bin".into()];
    let origin =
        Origin::answering(move |request| Reply::redirect(&targets[request.path()[1..].parse::<usize>().unwrap()]));
    let origin = origin.start();
    let folder = with_list(&origin, 3);
    sources.haul(&folder, &[GET_LIST, &["--user", LOGIN]].concat()).exits(1).says("haul follows none to");
    assert!(folder.read("out/f0") == file());
    assert_eq!(sources.ftp.commands("USER")[0].argument, "anonymous");
    assert_eq!((sources.sftp.log().logins, sources.s3.requests()), (0, 0));
}

#[test]
fn a_proxy_variable_that_haul_cannot_use_fails_ftp_alone() {
    let sources = Sources::start();
    let origin = Origin::answering(small).start();
    let folder = numbered(&[origin.url("/0"), sources.ftp.url("/f.bin")]);
    let variables = [("ftp_proxy", "ftp://127.0.0.1:1")];
    folder.haul_with(&variables, &[GET_LIST, &["--retries", "0"]].concat()).exits(1).says("ftp_proxy: cannot use");
    assert_eq!(folder.names("out"), ["f0"]);
}

#[test]
fn ftp_and_http_share_a_low_limit_on_open_files() {
    const HOSTS: usize = 40;
    let files = Folder::new();
    files.write("f.bin", file());
    let servers = [(); 8].map(|()| FakeFtp::serving(files.path()).start());
    let origin = Origin::answering(small).hosts(HOSTS).start();
    let by_http = (0..HOSTS).map(|host| origin.url_at(host, "/0"));
    let by_ftp = servers.iter().cycle().take(200).map(|server| server.url("/f.bin"));
    let folder = numbered(&Vec::from_iter(by_http.chain(by_ftp)));
    folder.shell("ulimit -n 64; haul get -i list.csv -d out --retries 0").succeeds();
}

#[test]
fn shards_keep_a_urls_user_and_drop_its_password() {
    let sources = Sources::start();
    let folder = numbered(&sources.urls("f.bin", "ann:hunter2"));
    let arguments = ["-i", "list.csv", "--to", "out", "--shards", "--user", LOGIN];
    sources.haul(&folder, &arguments).succeeds();
    let report = folder.haul(&["report", "--to", "out", "--format", "jsonl"]).json_lines();
    assert_eq!(report.iter().filter(|row| row["bytes"] == file().len()).count(), 3);
    folder.shell("grep -r hunter2 out").exits(1);
    assert_eq!(sources.ftp.commands("PASS")[0].argument, "sesame");
}

#[test]
#[ignore = "needs moto; scripts/test runs it"]
fn a_worker_signs_in_with_its_own_logins() {
    let sources = Sources::start();
    let moto = Moto::start();
    let queue = moto.queue("work");
    let folder = numbered(&sources.urls("f.bin", "ann"));
    sources.trust(&folder);
    folder.write(".netrc", "machine 127.0.0.1 login ann password sesame");
    let haul = |arguments: &[&str]| {
        let mut command = folder.command(HAUL, arguments);
        command.args(["--queue", &queue]).envs(aws_variables(moto.port()));
        finish(command.env("AWS_ENDPOINT_URL_S3", sources.s3.url("")).spawn().unwrap()).succeeds()
    };
    haul(&["submit", "-i", "list.csv", "--to", "out", "--ftp-tls"]).says("--ftp-tls is not sent to the workers");
    haul(&["worker", "--exit-when-idle", "--netrc"]);
    assert!((0..3).all(|n| folder.read(&format!("out/f{n}")) == file()));
}

/// Runs a job on the server, and checks that each row is `done` or has these words in its cause. A bucket would be looked for at AWS, so none of
/// these tests names one.
#[track_caller]
fn assert_server_answers(server: &Server, urls: &[String], expected: &[&str]) {
    let user = server.user("user");
    let job = user.upload("/downloads", urls.iter().enumerate().map(|(n, url)| format!("f{n},{url}")));
    user.finished(&job);
    let rows = user.get(&format!("{job}/rows"));
    for (index, words) in expected.iter().enumerate() {
        let row = &rows["rows"][index];
        assert!(row["cause"].as_str().or(row["state"].as_str()).unwrap().contains(words), "{row}");
    }
}

fn server(flags: &[&str]) -> (Server, Origin) {
    let library = Origin::answering(|_| Reply::status(404)).start();
    (Server::start(&library, flags, &[]), library)
}

#[test]
fn the_server_keeps_its_guard_for_ftp_and_sftp() {
    let sources = Sources::start();
    let (server, _library) = server(&[]);
    sources.trust(&server.folder);
    let [ftp, sftp, _] = sources.urls("f.bin", LOGIN);
    assert_server_answers(&server, &[ftp.replace("ftp:", "ftps:"), ftp, sftp], &["not allowed"; 3]);
}

#[test]
fn the_server_signs_in_with_what_a_url_holds_and_nothing_else() {
    let sources = Sources::start();
    let (server, _library) = server(&["--allow-network", "127.0.0.1"]);
    sources.trust(&server.folder);
    server.folder.write(".netrc", "default login ann password sesame");
    let [ftp, sftp, _] = sources.urls("f.bin", LOGIN);
    let [_, without_password, _] = sources.urls("f.bin", "ann");
    assert_server_answers(&server, &[ftp, sftp, without_password], &["done", "done", "needs a user and a password"]);
}

#[test]
#[ignore = "needs sshd; scripts/test runs it"]
fn the_server_lends_no_key_of_its_own() {
    let sshd = Sshd::start();
    sshd.files.write("f", "private");
    let (server, _library) = server(&["--allow-network", "127.0.0.1"]);
    sshd.trust(&server.folder);
    sshd.give_key(&server.folder, ".ssh/id_ed25519");
    let url = sshd.url("f");
    assert_eq!(server.folder.haul(&[&url, "-o", "-"]).succeeds().text(), "private");
    assert_server_answers(
        &server,
        &[url.replacen('@', ":guess@", 1), url],
        &["cannot log in", "needs a user and a password"],
    );
}
