//! Reaches the store: the server at `nats.url`, or the private one of this `data_dir`.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail};
use async_nats::{Client, ConnectOptions, Event, ServerAddr};
use ratchetd_core::event::Timestamp;
use secrecy::ExposeSecret;
use tokio::io::AsyncRead;
use tokio::sync::watch;

use super::server::{self, DataDir, Private};
use super::{Store, layout, objects};
use crate::config::Settings;

/// A server that has not answered three of these is left for another.
const PING_INTERVAL: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Has the `data_dir` to itself.
    Daemon,
    /// Uses a daemon's private server, or starts one for as long as it needs it.
    Command,
}

pub struct Connection {
    pub store: Store,
    private: Option<Private>,
    _data_dir: Option<DataDir>,
}

impl Connection {
    pub async fn open(settings: &Settings, role: Role) -> anyhow::Result<Self> {
        Self::open_in(&settings.data_dir, settings, role).await
    }

    /// Unpacks a backup beside the private store. Whoever next starts the server swaps the two.
    pub async fn stage_backup(
        settings: &Settings,
        file: impl AsyncRead + Unpin,
    ) -> anyhow::Result<Timestamp> {
        let data_dir = DataDir::open(&settings.data_dir, Role::Command)?;
        let scratch = tempfile::Builder::new()
            .prefix("restoring-")
            .tempdir_in(&settings.data_dir)?;
        let connection = Self::open_in(scratch.path(), settings, Role::Command).await?;
        let restored = connection.store.restore(file).await;
        connection.close().await;
        let taken_at = restored?;
        data_dir.stage(scratch.path()).map(|()| taken_at)
    }

    pub fn has_staged_backup(settings: &Settings) -> bool {
        server::is_staged(&settings.data_dir)
    }

    async fn open_in(path: &Path, settings: &Settings, role: Role) -> anyhow::Result<Self> {
        let is_private = settings.nats.url.is_none();
        let data_dir = (is_private || role == Role::Daemon)
            .then(|| DataDir::open(path, role))
            .transpose()?;
        let (reconnected, reconnects) = watch::channel(());
        let options = || options(reconnected.clone());
        let (client, private) = match data_dir.as_ref().filter(|_| is_private) {
            Some(data_dir) => {
                let connect = async |endpoint: server::Endpoint| {
                    options().token(endpoint.token).connect(endpoint.url).await
                };
                let (client, private) =
                    Private::reach(data_dir, settings.nats.server_bin.as_deref(), role, connect)
                        .await?;
                (client, Some(private))
            }
            None => (connect_to_url(settings, options()).await?, None),
        };
        server::require_supported("the NATS server", &client.server_info().version)?;
        if !client.server_info().jetstream {
            bail!("the NATS server does not have JetStream on; start it with --jetstream");
        }
        let store = layout::open(client, reconnects, settings)
            .await
            .context("cannot set up the streams")?;
        if let Some(private) = &private {
            let is_guest = matches!(private, Private::Guest { .. });
            store.keep_witnesses_in(&server::witness_folder(path), !is_guest)?;
        } else if role == Role::Daemon {
            let folder = path.join(format!("nats/written-{}", store.identity().await?));
            store.keep_witnesses_in(&folder, true)?;
        }
        Ok(Self {
            store,
            private,
            _data_dir: data_dir,
        })
    }

    /// Sends what is still buffered, and stops a private server that this process started.
    pub async fn close(self) {
        if self.store.is_connected() {
            // A round trip: acknowledgements sent before it have then reached the server.
            self.store.ping().await.ok();
        }
        if let Some(private) = self.private {
            private.leave().await;
        }
    }
}

impl Store {
    fn keep_witnesses_in(&self, folder: &Path, is_compared: bool) -> anyhow::Result<()> {
        let keep = || {
            std::fs::create_dir_all(folder)?;
            self.0
                .state
                .objects
                .witness
                .keep_in(&folder.join(objects::STREAM), is_compared)?;
            self.logs()
                .try_for_each(|log| log.witness.keep_in(&folder.join(&log.name), is_compared))
        };
        keep().with_context(|| format!("cannot write in {}", folder.display()))
    }

    /// Changes each time that the connection comes back.
    pub fn reconnects(&self) -> watch::Receiver<()> {
        self.0.reconnects.clone()
    }
}

fn options(reconnected: watch::Sender<()>) -> ConnectOptions {
    let options = ConnectOptions::new().name("ratchetd");
    let options =
        options.reconnect_delay_callback(|tries| Duration::from_millis(50 * tries.min(20) as u64));
    let has_dropped = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false));
    options.event_callback(move |event| {
        use std::sync::atomic::Ordering::Relaxed;
        match event {
            Event::Disconnected => has_dropped.store(true, Relaxed),
            Event::Connected if has_dropped.swap(false, Relaxed) => {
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
    let url = settings
        .nats
        .url
        .as_ref()
        .context("nats.url is not set")?
        .read()
        .context("nats.url")?;
    let servers: Result<Vec<ServerAddr>, _> = url
        .expose_secret()
        .split(',')
        .map(|url| url.trim().parse())
        .collect();
    let servers = servers
        .ok()
        .context("nats.url is not a URL; write nats://host:4222, with commas between several")?;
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
        if let Some((cert, key)) = tls.cert.clone().zip(tls.key.clone()) {
            options = options.add_client_certificate(cert, key);
        }
    }
    match servers
        .first()
        .map(|first| (first.username(), first.password()))
    {
        Some((Some(user), Some(password))) => {
            options = options.user_and_password(decoded(user), decoded(password))
        }
        Some((Some(token), None)) => options = options.token(decoded(token)),
        _ => {}
    }
    let hosts = ratchetd_core::text::join(
        servers
            .iter()
            .map(|server| format!("{}:{}", server.host(), server.port())),
        ", ",
    );
    options.ping_interval(PING_INTERVAL).connect(servers).await.map_err(|error| {
        anyhow::anyhow!("cannot connect to NATS at {hosts}: {error}; check that it runs and that [nats] suits it, or remove nats.url to use a private one")
    })
}

fn decoded(part: &str) -> String {
    percent_encoding::percent_decode_str(part)
        .decode_utf8_lossy()
        .into_owned()
}
