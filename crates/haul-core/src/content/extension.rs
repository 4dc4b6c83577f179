//! What the extension of a name promises.

use super::label::Coding;

/// No extension in the tables below is longer.
const LONGEST_EXTENSION: usize = 12;

/// Kinds of file, by whether they can begin like a web page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FileKind {
    /// A web page.
    Page,
    /// A template or a document whose source may be HTML.
    Template,
    /// Source code. Pages about a program are often named the same way, as `Node.js` is.
    Source,
    /// Text that may be anything, and formats under whose names programs export HTML.
    Text,
    /// XML, of which XHTML is one form.
    Xml,
    /// JSON.
    Json,
    /// Tables and raw data, which hold no page but may begin with any bytes.
    Data,
    /// A format that is not text.
    Binary,
    /// An extension that haul does not know.
    Unknown,
    /// No extension, or the end of a script's or a host's name, which says nothing of what is served.
    Unnamed,
}

impl FileKind {
    pub(super) fn of(name: &str) -> Self {
        let Some((stem, extension)) = split(name) else { return Self::Unnamed };
        // `page.html.gz` is a page to a server that unpacks it.
        let is_packed_page = extension.compression().is_some()
            && split(stem).is_some_and(|(_, inner)| matches!(inner.kind(), Self::Page | Self::Template));
        if is_packed_page { Self::Page } else { extension.kind() }
    }

    pub(super) fn is_known(self) -> bool {
        !matches!(self, Self::Unknown | Self::Unnamed)
    }
}

/// The compression that a file of this name has by its nature.
pub(super) fn compression_of(name: &str) -> Option<Coding> {
    split(name)?.1.compression()
}

/// An extension in lower case.
struct Extension {
    bytes: [u8; LONGEST_EXTENSION],
    length: usize,
}

/// Splits a file's name at its extension. Numbers after that, as in `data.zip.001` and `libz.so.1`, are passed over.
fn split(name: &str) -> Option<(&str, Extension)> {
    let mut stem = without_parameters(name.rsplit('/').next()?);
    loop {
        let (before, last) = stem.rsplit_once('.')?;
        stem = before;
        if last.bytes().all(|byte| byte.is_ascii_digit()) {
            continue;
        }
        if last.len() > LONGEST_EXTENSION || !last.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return None;
        }
        let mut bytes = [0; LONGEST_EXTENSION];
        bytes[..last.len()].copy_from_slice(last.as_bytes());
        bytes.make_ascii_lowercase();
        return Some((stem, Extension { bytes, length: last.len() }));
    }
}

/// Cuts off the likes of `;jsessionid=1`, which Java's servers add to a path.
fn without_parameters(name: &str) -> &str {
    match name.split_once(';') {
        Some((file, parameters)) if file.contains('.') && parameters.contains('=') => file,
        _ => name,
    }
}

impl Extension {
    fn as_str(&self) -> &str {
        str::from_utf8(&self.bytes[..self.length]).unwrap_or_default()
    }

    fn compression(&self) -> Option<Coding> {
        match self.as_str() {
            "gz" | "gzip" | "tgz" | "taz" | "svgz" | "emz" | "wmz" | "cpgz" | "crate" | "bgz" | "bam" | "bcf"
            | "tbi" | "mgz" | "rds" | "rda" | "rdata" | "unitypackage" | "spz" | "als" | "prproj" | "gnumeric" => {
                Some(Coding::Gzip)
            }
            "zst" | "zstd" | "tzst" => Some(Coding::Zstd),
            "br" => Some(Coding::Brotli),
            _ => None,
        }
    }

    fn kind(&self) -> FileKind {
        match self.as_str() {
            "html" | "htm" | "xhtml" | "shtml" | "xht" | "mht" | "mhtml" | "hta" => FileKind::Page,

            "md" | "markdown" | "mdx" | "rst" | "tmpl" | "tpl" | "template" | "vue" | "svelte" | "astro" | "j2"
            | "jinja" | "jinja2" | "njk" | "twig" | "liquid" | "hbs" | "handlebars" | "mustache" | "ejs" | "erb"
            | "eex" | "heex" | "ftl" | "vm" | "cshtml" | "razor" | "gohtml" | "inc" => FileKind::Template,

            "js" | "mjs" | "ts" | "jsx" | "tsx" | "css" | "py" | "rb" | "rs" | "go" | "java" | "c" | "h" | "cpp"
            | "lua" | "r" | "sh" | "bash" | "bat" | "ps1" | "patch" | "diff" => FileKind::Source,

            "txt" | "text" | "log" | "dat" | "xls" | "doc" | "rtf" | "eml" | "tex" => FileKind::Text,

            "xml" | "svg" | "rss" | "atom" | "rdf" | "owl" | "xsd" | "xsl" | "xslt" | "kml" | "gpx" | "gml" | "osm"
            | "pom" | "plist" | "opml" | "xbrl" | "meta4" | "metalink" => FileKind::Xml,

            "json" | "jsonl" | "ndjson" | "geojson" | "topojson" | "ipynb" | "gltf" => FileKind::Json,

            "csv" | "tsv" | "psv" | "yaml" | "yml" | "toml" | "ini" | "sql" | "ics" | "bib" | "srt" | "vtt" | "m3u"
            | "m3u8" | "fasta" | "fa" | "fna" | "faa" | "fastq" | "fq" | "vcf" | "sam" | "bed" | "gff" | "gff3"
            | "gtf" | "pdb" | "cif" | "sdf" | "arff" | "obj" | "stl" | "ply" | "pem" | "crt" | "asc" | "sig" | "md5"
            | "sha1" | "sha256" | "sha512" | "bin" | "raw" | "img" | "ps" | "eps" | "warc" | "model" => FileKind::Data,
            // Text databases have this name too, and DocBook's begin with a `<div>`.
            "db" => FileKind::Data,

            // Archives and packages. Brotli's `br` is left out, since it also ends the names of hosts.
            "zip" | "tar" | "gz" | "gzip" | "tgz" | "taz" | "bz2" | "tbz" | "tbz2" | "xz" | "txz" | "zst" | "zstd"
            | "tzst" | "lz" | "lz4" | "lzma" | "7z" | "rar" | "cab" | "jar" | "aar" | "whl" | "egg" | "gem" | "crate"
            | "conda" | "nupkg" | "vsix" | "xpi" | "crx" | "deb" | "rpm" | "apk" | "ipa" | "pkg" | "snap" | "torrent"
            // Programs, disks and fonts.
            | "exe" | "msi" | "msix" | "appimage" | "dylib" | "wasm" | "iso" | "dmg" | "qcow2" | "vmdk" | "vdi"
            | "vhd" | "vhdx" | "ova" | "ttf" | "otf" | "woff" | "woff2"
            // Documents.
            | "pdf" | "epub" | "mobi" | "azw3" | "djvu" | "cbz" | "cbr" | "docx" | "xlsx" | "xlsm" | "pptx" | "ppt"
            | "odt" | "ods" | "odp"
            // Pictures, sound and video.
            | "jpg" | "jpeg" | "jfif" | "png" | "gif" | "webp" | "avif" | "heic" | "jxl" | "jp2" | "bmp" | "tif"
            | "tiff" | "ico" | "psd" | "exr" | "dng" | "svgz" | "glb" | "mp3" | "wav" | "flac" | "ogg" | "opus"
            | "m4a" | "m4b" | "aac" | "wma" | "aiff" | "mp4" | "m4v" | "m4s" | "mkv" | "webm" | "avi" | "mov"
            | "wmv" | "flv" | "mpg" | "mpeg" | "ogv"
            // Data sets and models.
            | "parquet" | "arrow" | "feather" | "avro" | "orc" | "sqlite" | "sqlite3" | "duckdb" | "npy"
            | "npz" | "pkl" | "pickle" | "joblib" | "pth" | "ckpt" | "safetensors" | "gguf" | "onnx" | "pb"
            | "tflite" | "tfrecord" | "h5" | "hdf" | "hdf5" | "he5" | "h5ad" | "nc" | "nc4" | "grib" | "grib2"
            | "grb" | "grb2" | "fits" | "mat" | "rds" | "rda" | "rdata" | "dta" | "sav" | "sas7bdat" | "bam" | "bai"
            | "bcf" | "bgz" | "tbi" | "cram" | "sra" | "bigwig" | "nii" | "dcm" | "shp" | "dbf" | "gpkg" | "kmz"
            | "pbf" | "mbtiles" | "las" | "laz" | "pcap" => FileKind::Binary,

            "php" | "phtml" | "asp" | "aspx" | "ashx" | "jsp" | "jsf" | "cgi" | "cfm" | "do" | "action" | "pl"
            | "com" | "org" | "net" | "edu" | "gov" | "io" | "co" | "dev" | "app" | "info" => FileKind::Unnamed,

            _ => FileKind::Unknown,
        }
    }
}
