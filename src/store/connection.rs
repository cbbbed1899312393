//! Connects to the store: the server at `nats.url`, or the private server of this `data_dir`.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use async_nats::{Client, ConnectOptions, Event, ServerAddr};
use ratchetd_core::event::Timestamp;
use ratchetd_core::text::join;
use secrecy::ExposeSecret;
use tokio::io::AsyncRead;
use tokio::sync::watch;

use super::Store;
use super::server::{self, DataDir, Endpoint, PrivateServer, Role};
use super::state::keys;
use crate::config::Settings;

/// The client moves to another server when three pings have gone unanswered.
const PING_INTERVAL: Duration = Duration::from_secs(3);

/// An open store, with the private server and the locks that must live as long as it does.
pub struct Connection {
    pub store: Store,
    private_server: Option<PrivateServer>,
    _data_dir: Option<DataDir>,
}

impl Connection {
    pub async fn open(settings: &Settings, role: Role) -> anyhow::Result<Self> {
        Self::open_in(&settings.data_dir, settings, role).await
    }

    /// Sends what is still buffered, and stops a private server that this process started.
    pub async fn close(self) {
        let health = self.store.health();
        if health.is_connected() {
            // After a round trip, the acknowledgements that were sent before it have reached the server.
            health.ping().await.ok();
        }
        if let Some(server) = self.private_server {
            server.leave().await;
        }
    }

    /// Unpacks a backup beside the private store, and returns when it was taken. Whoever next starts the server swaps
    /// the two.
    pub async fn stage_backup(
        settings: &Settings,
        file: impl AsyncRead + Unpin,
    ) -> anyhow::Result<Timestamp> {
        let data_dir = DataDir::open(&settings.data_dir, Role::Command)?;
        let scratch = tempfile::Builder::new()
            .prefix("restoring-")
            .tempdir_in(&settings.data_dir)?;
        let connection = Self::open_in(scratch.path(), settings, Role::Command).await?;
        let restored = connection.store.backups().restore(file).await;
        connection.close().await;
        let taken_at = restored?;
        data_dir.stage(scratch.path())?;
        Ok(taken_at)
    }

    pub fn has_staged_backup(settings: &Settings) -> bool {
        server::has_staged_store(&settings.data_dir)
    }

    async fn open_in(path: &Path, settings: &Settings, role: Role) -> anyhow::Result<Self> {
        let is_private = settings.nats.url.is_none();
        let data_dir = if is_private || role == Role::Daemon {
            Some(DataDir::open(path, role)?)
        } else {
            None
        };
        let (reconnected, reconnects) = watch::channel(());
        let options = || connect_options(reconnected.clone());
        let (client, private_server) = match &data_dir {
            Some(data_dir) if is_private => {
                let connect = async |endpoint: Endpoint| {
                    options().token(endpoint.token).connect(endpoint.url).await
                };
                let binary = settings.nats.server_bin.as_deref();
                let (client, server) =
                    PrivateServer::join_or_start(data_dir, binary, role, connect).await?;
                (client, Some(server))
            }
            _ => (connect_to_url(settings, options()).await?, None),
        };
        server::require_supported("the NATS server", &client.server_info().version)?;
        if !client.server_info().jetstream {
            bail!("the NATS server does not have JetStream on; start it with --jetstream");
        }
        let store = Store::open(client, reconnects, settings)
            .await
            .context("cannot set up the streams")?;
        if let Some(server) = &private_server {
            track_high_water(&store, &server::high_water_folder(path), !server.is_guest())?;
        } else if role == Role::Daemon {
            // Marks from another store, or from this one before a restore, would look like a loss.
            let identity = store
                .state()
                .get_or_insert(&keys::Identity {}, fastrand::u64(..))
                .await?;
            track_high_water(&store, &path.join(format!("nats/written-{identity}")), true)?;
        }
        Ok(Self {
            store,
            private_server,
            _data_dir: data_dir,
        })
    }
}

fn track_high_water(store: &Store, folder: &Path, is_checked: bool) -> anyhow::Result<()> {
    let tracked = store.streams().track_high_water(folder, is_checked);
    tracked.with_context(|| format!("cannot write in {}", folder.display()))
}

/// Returns the options for any server. `reconnected` is notified each time a dropped connection comes back.
fn connect_options(reconnected: watch::Sender<()>) -> ConnectOptions {
    let is_down = Arc::new(AtomicBool::new(false));
    ConnectOptions::new()
        .name("ratchetd")
        .reconnect_delay_callback(|tries| Duration::from_millis(50 * tries.min(20) as u64))
        .event_callback(move |event| {
            match event {
                Event::Disconnected => is_down.store(true, Ordering::Relaxed),
                Event::Connected if is_down.swap(false, Ordering::Relaxed) => {
                    tracing::info!("the store is back");
                    reconnected.send_replace(());
                }
                _ => {}
            }
            std::future::ready(())
        })
}

async fn connect_to_url(
    settings: &Settings,
    mut options: ConnectOptions,
) -> anyhow::Result<Client> {
    let servers = server_addresses(settings)?;
    if let Some(path) = &settings.nats.credentials {
        options = options
            .credentials_file(path)
            .await
            .with_context(|| format!("cannot use {}", path.display()))?;
    }
    if let Some(tls) = &settings.nats.tls {
        options = options.require_tls(true);
        if let Some(ca) = &tls.ca {
            options = options.add_root_certificates(ca.clone());
        }
        if let Some(cert) = &tls.cert
            && let Some(key) = &tls.key
        {
            options = options.add_client_certificate(cert.clone(), key.clone());
        }
    }
    if let Some(first) = servers.first() {
        options = with_url_credentials(options, first);
    }
    let hosts = servers
        .iter()
        .map(|server| format!("{}:{}", server.host(), server.port()));
    let hosts = join(hosts, ", ");
    let client = options.ping_interval(PING_INTERVAL).connect(servers).await;
    client.map_err(|error| {
        anyhow!(
            "cannot connect to NATS at {hosts}: {error}; check that it runs and that [nats] suits it, or remove \
             nats.url to use a private one"
        )
    })
}

fn server_addresses(settings: &Settings) -> anyhow::Result<Vec<ServerAddr>> {
    let setting = settings.nats.url.as_ref().context("nats.url is not set")?;
    let urls = setting.read().context("nats.url")?;
    let servers: Option<Vec<ServerAddr>> = urls
        .expose_secret()
        .split(',')
        .map(|url| url.trim().parse().ok())
        .collect();
    // The parser's own error is left out, in case it quotes a password.
    servers.context("nats.url is not a URL; write nats://host:4222, with commas between several")
}

/// Applies the `user:password@` or `token@` in a server's URL.
fn with_url_credentials(options: ConnectOptions, server: &ServerAddr) -> ConnectOptions {
    match (server.username(), server.password()) {
        (Some(user), Some(password)) => {
            options.user_and_password(percent_decode(user), percent_decode(password))
        }
        (Some(token), None) => options.token(percent_decode(token)),
        (None, _) => options,
    }
}

fn percent_decode(text: &str) -> String {
    percent_encoding::percent_decode_str(text)
        .decode_utf8_lossy()
        .into_owned()
}
