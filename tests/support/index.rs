//! A private package index for pip, npm and Cargo, over HTTPS, with its files on another server.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};
use sha2::{Digest, Sha256, Sha512};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::rustls::{ServerConfig, crypto};

use super::World;

pub const TOKEN: &str = "the-index-token";

pub struct Index {
    pub url: String,
    pub files_url: String,
    scratch: PathBuf,
    /// The body for each path. Both servers serve all of it.
    content: Mutex<BTreeMap<String, Vec<u8>>>,
    /// The method, URL and headers of each request to either server.
    requests: Mutex<Vec<String>>,
}

struct Tls(TcpListener, TlsAcceptor);

impl axum::serve::Listener for Tls {
    type Io = tokio_rustls::server::TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, address) = self.0.accept().await.unwrap();
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, address);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

/// Makes an acceptor for `localhost`, and returns it with the certificate of the authority behind it.
fn certificates() -> (TlsAcceptor, String) {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "test");
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let params = CertificateParams::new(["localhost".to_owned()]).unwrap();
    let chain = vec![params.signed_by(&key, &authority).unwrap().into()];
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())
        .unwrap();
    (Arc::new(config).into(), authority.pem())
}

impl Index {
    /// Starts one, and points the world's package managers at it, as an operator would.
    pub async fn start(world: &mut World) -> Arc<Self> {
        let pages = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let files = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let host = format!("localhost:{}", pages.local_addr().unwrap().port());
        let index = Arc::new(Self {
            url: format!("https://{host}"),
            files_url: format!("http://{}", files.local_addr().unwrap()),
            scratch: world.path("index"),
            content: Mutex::default(),
            requests: Mutex::default(),
        });
        let (acceptor, authority) = certificates();
        let routes = axum::Router::new()
            .fallback(Self::serve)
            .with_state(index.clone());
        tokio::spawn(axum::serve(Tls(pages, acceptor), routes.clone()).into_future());
        tokio::spawn(axum::serve(files, routes).into_future());

        let config = json!({ "dl": format!("{}/files/{{crate}}-{{version}}.crate", index.files_url), "auth-required": true });
        index.put("/cargo/config.json", config.to_string());
        world.write("machine/authority.pem", authority);
        world.write(
            "machine/npmrc",
            format!("registry=https://{host}/npm/\n//{host}/npm/:_authToken={TOKEN}\n"),
        );
        let source = format!(
            "source.crates-io.replace-with = 'ours'\nregistries.ours.index = 'sparse+https://{host}/cargo/'"
        );
        world.write("machine/config.toml", source);
        let path = |name: &str| world.path(name).display().to_string();
        let variables = [
            ("SSL_CERT_FILE", path("machine/authority.pem")),
            ("PIP_INDEX_URL", format!("https://ci:{TOKEN}@{host}/simple")),
            ("npm_config_userconfig", path("machine/npmrc")),
            ("npm_config_registry", format!("https://{host}/npm/")),
            ("CARGO_HOME", path("machine")),
            ("CARGO_REGISTRIES_OURS_TOKEN", TOKEN.to_owned()),
        ];
        world.variables.extend(variables);
        index
    }

    async fn serve(State(this): State<Arc<Self>>, request: Request) -> Response {
        let uri = request.uri();
        let headers = request.headers();
        let whole = format!("{} {uri} {headers:?}", request.method());
        this.requests.lock().unwrap().push(whole);
        let expected = match uri.path().split('/').nth(1).unwrap() {
            "simple" | "pypi" => Some(format!("Basic {}", STANDARD.encode(format!("ci:{TOKEN}")))),
            "npm" => Some(format!("Bearer {TOKEN}")),
            "cargo" => Some(TOKEN.to_owned()),
            _ => None,
        };
        let given = headers.get("authorization");
        if given.map(|value| value.to_str().unwrap()) != expected.as_deref() {
            return StatusCode::UNAUTHORIZED.into_response();
        }
        let kind = match uri.path() {
            path if path.starts_with("/simple") => "text/html",
            path if path.starts_with("/npm") => "application/json",
            _ => "application/octet-stream",
        };
        match this.content.lock().unwrap().get(uri.path()) {
            Some(body) => ([("content-type", kind)], body.clone()).into_response(),
            None => StatusCode::NOT_FOUND.into_response(),
        }
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }

    pub fn put(&self, path: &str, body: impl Into<Vec<u8>>) {
        let mut content = self.content.lock().unwrap();
        content.insert(path.to_owned(), body.into());
    }

    /// Runs `script` among `files`, and returns the file `archive` that it makes.
    fn pack(&self, files: &[(String, String)], script: &str) -> Vec<u8> {
        let folder = self.scratch.join(fastrand::u32(..).to_string());
        for (name, text) in files {
            std::fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
            std::fs::write(folder.join(name), text).unwrap();
        }
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", script]).current_dir(&folder);
        assert!(shell.status().unwrap().success());
        std::fs::read(folder.join("archive")).unwrap()
    }

    fn put_wheel(&self, file: &str, wheel: Vec<u8>) {
        let project = file.split('-').next().unwrap().replace('_', "-");
        let hash = hex::encode(Sha256::digest(&wheel));
        let link = format!(
            "<a href=\"{}/files/{file}#sha256={hash}\">{file}</a>",
            self.files_url
        );
        self.put(
            &format!("/simple/{}/", project.to_lowercase()),
            format!("<!DOCTYPE html>{link}"),
        );
        self.put(&format!("/files/{file}"), wheel);
    }

    /// Publishes version 1.0 of a module with this `code`.
    pub fn add_python(&self, name: &str, code: &str) {
        let about = |file: &str, text: String| (format!("{name}-1.0.dist-info/{file}"), text);
        let files = [
            (format!("{name}.py"), code.to_owned()),
            about(
                "METADATA",
                format!("Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"),
            ),
            about(
                "WHEEL",
                "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n".to_owned(),
            ),
            about("RECORD", String::new()),
        ];
        let wheel = self.pack(&files, "python3 -m zipfile -c archive *");
        self.put_wheel(&format!("{name}-1.0-py3-none-any.whl"), wheel);
    }

    /// Publishes the real build backends, pytest and MkDocs, which `.ci/run` downloads.
    pub fn add_python_tools(&self) {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/target/tools/wheels");
        for wheel in std::fs::read_dir(folder)
            .expect("run .ci/run once")
            .flatten()
        {
            let content = std::fs::read(wheel.path()).unwrap();
            self.put_wheel(wheel.file_name().to_str().unwrap(), content);
        }
    }

    /// Publishes version 1.0.0 of a package with this `code`.
    pub fn add_npm(&self, name: &str, code: &str) {
        let mut manifest: Value = json!({ "name": name, "version": "1.0.0" });
        let files = [
            ("package/package.json".to_owned(), manifest.to_string()),
            ("package/index.js".to_owned(), code.to_owned()),
        ];
        let tarball = self.pack(&files, "tar -czf archive package");
        manifest["dist"] = json!({
            "tarball": format!("{}/files/{name}.tgz", self.files_url),
            "integrity": format!("sha512-{}", STANDARD.encode(Sha512::digest(&tarball))),
        });
        let page = json!({ "name": name, "dist-tags": { "latest": "1.0.0" }, "versions": { "1.0.0": manifest } });
        self.put(&format!("/npm/{name}"), page.to_string());
        self.put(&format!("/files/{name}.tgz"), tarball);
    }

    /// Publishes version 1.0.0 of a crate with this `code`. Its name has four letters or more.
    pub fn add_crate(&self, name: &str, code: &str) {
        let manifest = format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n");
        let files = [
            (format!("{name}-1.0.0/Cargo.toml"), manifest),
            (format!("{name}-1.0.0/src/lib.rs"), code.to_owned()),
        ];
        let packed = self.pack(&files, "tar -czf archive *");
        let checksum = hex::encode(Sha256::digest(&packed));
        let entry = json!({ "name": name, "vers": "1.0.0", "deps": [], "features": {}, "yanked": false, "cksum": checksum });
        self.put(
            &format!("/cargo/{}/{}/{name}", &name[..2], &name[2..4]),
            entry.to_string(),
        );
        self.put(&format!("/files/{name}-1.0.0.crate"), packed);
    }
}
