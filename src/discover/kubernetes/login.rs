//! A client whose credential comes from an exec plugin, and is renewed before it expires.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use kube::client::Body;
use kube::config::ExecInteractiveMode;
use kube::{Client, Config};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::error::Error;
use super::plugin::{Credential, Plugin};
use crate::discover::options::Options;
use crate::discover::root_cause::root_cause;

/// A person may be logging in at the terminal. By default this gives them two minutes.
const TIMEOUTS_FOR_A_PERSON: u32 = 4;
/// How long a plugin may take where nothing waits for it.
const PATIENCE: Duration = Duration::from_mins(2);
/// How long before its expiry a credential is renewed.
const MARGIN: Duration = Duration::from_mins(1);
/// The pause after a renewal that did not help, and how long one takes before that is reported.
const PAUSE: Duration = Duration::from_secs(10);

pub struct Login {
    plugin: Plugin,
    /// The settings without the plugin.
    config: Config,
    timeout: Duration,
    /// A client with the latest credential. A certificate cannot be changed in one that exists.
    current: watch::Sender<Client>,
    expiry: Option<Timestamp>,
    /// The API server has refused the credential.
    rejected: Arc<Notify>,
}

impl Login {
    /// Takes the plugin out of the settings, unless they hold a credential that comes before it.
    pub fn take_plugin(config: &mut Config) -> Option<Plugin> {
        let user = &mut config.auth_info;
        let has_another_credential = user.auth_provider.is_some()
            || user.password.is_some()
            || user.token.is_some()
            || user.token_file.is_some();
        if has_another_credential {
            return None;
        }
        user.exec.take().map(Plugin)
    }

    pub async fn start(plugin: Plugin, config: Config, options: &Options) -> Result<Self, Error> {
        let has_terminal =
            options.may_prompt && plugin.0.interactive_mode != Some(ExecInteractiveMode::Never);
        let deadline = if has_terminal {
            options.timeout * TIMEOUTS_FOR_A_PERSON
        } else {
            options.timeout
        };
        let credential = plugin.run(has_terminal, deadline).await?;
        let expiry = credential.expiration_timestamp;
        let client = client_with(credential, &config)?;
        Ok(Self {
            plugin,
            config,
            timeout: options.timeout,
            current: watch::Sender::new(client),
            expiry,
            rejected: Arc::default(),
        })
    }

    /// A client that sends each request with the latest credential.
    pub fn client(&self) -> Client {
        let current = self.current.subscribe();
        let rejected = self.rejected.clone();
        let service = tower::service_fn(move |request: http::Request<Body>| {
            let client = current.borrow().clone();
            let rejected = rejected.clone();
            async move {
                let response = client.send(request).await?;
                if response.status() == http::StatusCode::UNAUTHORIZED {
                    rejected.notify_waiters();
                }
                Ok::<_, kube::Error>(response)
            }
        });
        Client::new(service, self.config.default_namespace.clone())
    }

    /// Runs the plugin whenever the credential is due, one run at a time. `tell` gets what is wrong
    /// with the renewal, and None once it has worked.
    pub async fn keep_fresh(mut self, tell: impl Fn(Option<String>)) {
        let mut margin = MARGIN;
        loop {
            self.until_due(margin).await;
            let earlier = self.expiry;
            while let Err(error) = self.renew(&tell).await {
                tell(Some(error.to_string()));
                sleep(PAUSE).await;
            }
            tell(None);
            // Some plugins give the same credential until it has expired.
            margin = if self.expiry == earlier {
                Duration::ZERO
            } else {
                MARGIN
            };
        }
    }

    async fn until_due(&self, margin: Duration) {
        let expiring = async {
            let Some(expiry) = self.expiry else {
                return std::future::pending().await;
            };
            match Duration::try_from(expiry.duration_since(Timestamp::now())) {
                Ok(left) => {
                    sleep(
                        left.saturating_sub(margin)
                            .max(left / 2)
                            .max(Duration::from_secs(1)),
                    )
                    .await;
                }
                Err(_) => sleep(PAUSE).await,
            }
        };
        let rejected = async {
            sleep(PAUSE).await;
            self.rejected.notified().await;
        };
        tokio::select! {
            () = expiring => {}
            () = rejected => {}
        }
    }

    async fn renew(&mut self, tell: &impl Fn(Option<String>)) -> Result<(), Error> {
        let mut run = std::pin::pin!(self.plugin.run(false, PATIENCE.max(self.timeout)));
        let credential = if let Ok(outcome) = timeout(PAUSE.min(self.timeout), &mut run).await {
            outcome?
        } else {
            let plugin = self.plugin.name();
            tell(Some(format!(
                "the auth plugin {plugin} has not yet renewed your credentials; run `kubectl get nodes` to log in"
            )));
            run.await?
        };
        self.expiry = credential.expiration_timestamp;
        self.current
            .send_replace(client_with(credential, &self.config)?);
        Ok(())
    }
}

fn client_with(credential: Credential, config: &Config) -> Result<Client, Error> {
    let mut config = config.clone();
    let user = &mut config.auth_info;
    user.token = credential
        .token
        .filter(|token| !token.is_empty())
        .map(Into::into);
    if let (Some(certificate), Some(key)) = (
        credential.client_certificate_data,
        credential.client_key_data,
    ) && !certificate.is_empty()
    {
        user.client_certificate_data = Some(STANDARD.encode(certificate + "\n"));
        user.client_key_data = Some(STANDARD.encode(key + "\n").into());
    }
    Client::try_from(config).map_err(|error| Error::UnusableKubeconfig {
        cause: root_cause(&error),
    })
}
