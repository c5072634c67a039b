//! Asks a proxy for a plain `http` address as `GET http://HOST/PATH`.
//!
//! ureq would ask for a tunnel, which Squid and most other proxies give only to port 443. It can
//! only write a path that starts with a slash, so the request goes to the proxy for
//! `/http://HOST/PATH`, and this transport drops the slash.

use ureq::{
    Agent, Error,
    config::Config,
    unversioned::{
        resolver::DefaultResolver,
        transport::{
            Buffers, ConnectionDetails, Connector, DefaultConnector, NextTimeout, Transport,
        },
    },
};

pub fn agent(config: Config) -> Agent {
    Agent::with_parts(config, ForwardConnector(DefaultConnector::new()), DefaultResolver::default())
}

#[derive(Debug)]
struct ForwardConnector(DefaultConnector);

impl Connector for ForwardConnector {
    type Out = ForwardTransport;

    fn connect(
        &self,
        details: &ConnectionDetails,
        _: Option<()>,
    ) -> Result<Option<Self::Out>, Error> {
        let inner = self.0.connect(details, None)?;
        Ok(inner.map(|inner| ForwardTransport { inner, starts_request: true }))
    }
}

#[derive(Debug)]
struct ForwardTransport {
    inner: Box<dyn Transport>,
    /// Whether nothing has been sent since the last response.
    starts_request: bool,
}

impl Transport for ForwardTransport {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.inner.buffers()
    }

    fn transmit_output(&mut self, mut amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        let output = &mut self.inner.buffers().output()[..amount];
        if std::mem::take(&mut self.starts_request)
            && let Some(slash) = memchr::memchr(b'/', output)
        {
            output.copy_within(slash + 1.., slash);
            amount -= 1;
        }
        self.inner.transmit_output(amount, timeout)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.starts_request = true;
        self.inner.await_input(timeout)
    }

    fn is_open(&mut self) -> bool {
        self.inner.is_open()
    }

    fn is_tls(&self) -> bool {
        self.inner.is_tls()
    }
}
